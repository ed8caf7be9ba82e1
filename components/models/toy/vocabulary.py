"""The study model's tokenizer: a token for each common word, so that episodes are short."""

from collections.abc import Iterable, Sequence
from typing import Any

import transformers
from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, normalizers, trainers
from tokenizers.pre_tokenizers import ByteLevel

from reelseek.components.models.toy.puzzle_examples import Exchange, Still
from reelseek.components.models.toy.tiny import CONTROLS, TAGS
from reelseek.components.synthetic.shots import Shot

USER, ASSISTANT, END = "<|user|>", "<|assistant|>", "<|im_end|>"
CHAT_TEMPLATE = (
    "{% for message in messages %}"
    "{{ '<|assistant|>' if message.role == 'assistant' else '<|user|>' }}"
    "{% if message.content is string %}{{ message.content }}{% else %}"
    "{% for part in message.content %}"
    "{{ part.text if part.type == 'text' else '<|vision_start|><|image_pad|><|vision_end|>' }}"
    "{% endfor %}{% endif %}<|im_end|>{% endfor %}"
    "{% if add_generation_prompt %}<|assistant|>{% endif %}"
)
_FRAME = "<|vision_start|><|image_pad|><|vision_end|>"
# As in Qwen's own vocabulary, a call's fixed parts have tokens. No lesson holds any of them.
CALL = (
    '{"name": "seek_video_frames", "arguments": {"query": "',
    '"}}',
    '", "start_time":',
    ', "end_time":',
    "}}",
)
_MORE_TAGS = ("search", "search_subtitle", "search_summary", "action", "tool_response")
MORE_CALLS = (
    *(f"<{slash}{name}>" for name in _MORE_TAGS for slash in ("", "/")),
    '{"name": "crop_video", "arguments": {"start_time":',
)
_WHOLE_SECOND = ".0s"
COMMON_WORDS = (
    "again Answer elsewhere found have lasts look must need now s search Search see So video will"
    " start end time before after first last then when while says said at in on no yes"
)
"""Words that prompts and thoughts use, and that lessons would otherwise lack."""
MORE_WORDS = (
    "I It So That an and answer between choose frame frames get grey not number output overview"
    " picture seconds to"
)
_MAX_TOKENS = 1024


def written(lesson: Sequence[Exchange]) -> str:
    """As `CHAT_TEMPLATE` and the agent's time labels would write it."""
    return "".join(
        f"{USER}{' '.join(map(_part, turn.asked))}{END}{ASSISTANT}{turn.reply}{END}"
        for turn in lesson
    )


def _part(part: str | Shot) -> str:
    if isinstance(part, Still):
        return f"{part.label}{_FRAME}{part.caption}"
    return part if isinstance(part, str) else f"{part.start_s}{_WHOLE_SECOND}{_FRAME}"


def learn_tokenizer(texts: Iterable[str], calls: Sequence[str]) -> Any:
    """Any run of white space reads as one space, and every text starts with one.

    A word is then the same token in a question, a query and an answer.
    """
    bpe = Tokenizer(models.BPE())
    bpe.normalizer = normalizers.Sequence(
        [normalizers.Replace(Regex(r"\s+"), " "), normalizers.Strip()]
    )
    bpe.pre_tokenizer, bpe.decoder = ByteLevel(add_prefix_space=True), decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=_MAX_TOKENS, initial_alphabet=ByteLevel.alphabet(), show_progress=False
    )
    bpe.train_from_iterator(texts, trainer)
    bpe.add_special_tokens([*CONTROLS, USER, ASSISTANT])
    bpe.add_tokens([AddedToken(text, normalized=False) for text in (*TAGS, *calls, _WHOLE_SECOND)])
    return transformers.PreTrainedTokenizerFast(tokenizer_object=bpe, eos_token=END)
