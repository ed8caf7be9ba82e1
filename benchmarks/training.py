"""A GRPO step, against TRL's own tool-calling GRPO doing the same work.

Both sides get the same model, LoRA adapter, matrix kernels, prompt, frames, group, turns and KL
penalty. TRL's trainer is as shipped, except that the script of grpo_rig.py stands in for its parser
of replies. Their numbers of tokens are checked to agree. `--peers` names the settings of TRL to
time, and reelseek always samples with transformers.

An episode has about the size of a typical one of the `gpu` profile, or with the small model, a
quarter of it.
"""

import argparse
import os
import re
import tempfile
import time
from collections import Counter
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from unittest.mock import patch

import torch
import transformers
from datasets import Dataset
from grpo_rig import Script, add_model_options, build_model, our_trainer, ready, sample, step
from harness import print_hardware, side_by_side
from peft import LoraConfig
from trl import GRPOConfig, GRPOTrainer

from reelseek.components.config.settings import Settings
from reelseek.components.models.vllm_engine import colocated
from reelseek.components.models.vlm import dtype_of
from reelseek.components.runtime.devices import has_gpu
from reelseek.components.runtime.kernels import use_onednn
from reelseek.components.runtime.logs import set_up_logs
from reelseek.components.runtime.process import tune_process
from reelseek.components.types import Completion, Frame, Observation, Turn

GROUP, SEARCHES = 8, 2
PEERS = {
    "default": {},
    "static-cache": {"generation": {"cache_implementation": "static"}},
    "pairs": {"per_pass": 2},
    "whole-group": {"per_pass": GROUP},
    "vllm": {"vllm": True},
}
"""Settings of TRL. By default it has one rollout a pass, and transformers' dynamic cache."""
WORD = r"[^\n\w<]?[A-Za-z]{2,}| ?[^\s\w<]{2,}"
"""About what Qwen's tokenizer makes one token of. The random model's own knows only bytes."""
PHRASES = "Answer, or search again. The video lasts. Search it: What colour is the rocket?"
PHRASES += "\nuser\nassistant\ntool_response"


def seek_video_frames(start_time: float, end_time: float, query: str = "") -> list:
    """Returns the frames of a part of the video that best match a description.

    Args:
        start_time: Where the part starts, in seconds.
        end_time: Where the part ends, in seconds.
        query: What to look for.
    """


def system_prompt(folder):
    """What TRL says of its tool, which both sides use. Its words also become single tokens."""
    processor = transformers.AutoProcessor.from_pretrained(folder)
    asked = [{"role": "user", "content": "?"}]
    text = processor.apply_chat_template(asked, tools=[seek_video_frames], tokenize=False)
    prompt = text.partition("system\n")[2].partition("<|im_end|>")[0]
    processor.tokenizer.add_tokens(sorted(set(re.findall(WORD, f"{prompt} {PHRASES}"))))
    processor.save_pretrained(folder)
    return prompt


def peer_trainer(ours, settings, question, folder, per_pass=1, generation=(), vllm=False):
    """Returns TRL's trainer and its rows. Our agent only words the prompt and finds the frames."""
    agent, encoder = ours._collector.agent, ours._vlm.encoder
    video, episode = ours._collector.library.open(question.video), ours._rollouts[0].episode
    asked = question.without_target()

    def content(parts):
        def image(frame):
            return encoder.image(encoder._picture(frame, 1, encoder.frame_tokens))

        return [
            {"type": "image", "image": image(p)}
            if isinstance(p, Frame)
            else {"type": "text", "text": p}
            for p in parts
        ]

    def tool(start_time: float, end_time: float, query: str = "") -> list:
        frames = video.search(query, start_time, end_time, agent.frames_per_search)
        searched = Turn(Completion(""), observations=(Observation(frames),))
        return content(agent.conversation(asked, replace(episode, turns=(searched,)))[-1].parts)

    tool.__name__, tool.__doc__ = "seek_video_frames", seek_video_frames.__doc__
    model = transformers.AutoModelForImageTextToText.from_pretrained(
        settings.model.name, dtype=dtype_of(settings.compute)
    )
    use_onednn(model)
    tokens, rank = agent.max_turn_tokens, settings.model.lora_rank
    banned = encoder.family.placeholders
    fixed_length = {"min_new_tokens": tokens, "max_new_tokens": tokens, "suppress_tokens": banned}
    if vllm:
        never = dict.fromkeys(banned, -100)
        fixed_length = {"max_tokens": tokens, "ignore_eos": True, "logit_bias": never}
    config = GRPOConfig(
        output_dir=str(folder / "peer"),
        use_cpu=not has_gpu(),
        bf16=ours.args.bf16,
        gradient_checkpointing=ours.args.gradient_checkpointing,
        report_to="none",
        loss_type="grpo",
        beta=settings.rl.kl_beta,
        num_generations=GROUP,
        per_device_train_batch_size=per_pass,
        gradient_accumulation_steps=GROUP // per_pass,
        max_completion_length=settings.rl.max_episode_tokens,
        generation_kwargs=fixed_length | dict(generation),
        use_vllm=vllm,
        vllm_mode="colocate",
        vllm_max_model_length=settings.rl.max_episode_tokens,
        vllm_importance_sampling_correction=False,
    )
    build = partial(
        GRPOTrainer,
        model,
        reward_funcs=lambda completions, **_: [
            float(c[-1]["content"] == "white") for c in completions
        ],
        args=config,
        train_dataset=Dataset.from_dict({"prompt": [""]}),
        processing_class=transformers.AutoProcessor.from_pretrained(settings.model.name),
        peft_config=LoraConfig(
            r=rank, lora_alpha=2 * rank, target_modules=r".*language_model.*_proj"
        ),
        tools=[tool],
    )
    with colocated(encoder, settings) if vllm else nullcontext():
        trainer = build()
    opening = agent.conversation(asked, episode)[1]
    return ready(trainer), [
        {"prompt": [{"role": "user", "content": content(opening.parts)}]}
    ] * GROUP


def scripted_reply(script, *_, **__):
    if isinstance(action := script.next_action(), str):
        return {"role": "assistant", "content": action}
    call = {"type": "function", "function": {"name": "seek_video_frames", "arguments": action}}
    return {"role": "assistant", "content": "", "tool_calls": [call]}


def watch(trainer, seconds, sizes, work):
    """Adds up its time by phase, and counts its tokens: all of them, and the trained ones."""
    clock = time.perf_counter if has_gpu() else time.process_time

    def timed(name, method):
        def call(*args, **kwargs):
            phase = name or ("loss" if torch.is_grad_enabled() else "reference")
            started = clock()
            result = method(*args, **kwargs)
            if has_gpu():
                torch.cuda.synchronize()
            seconds[phase] += clock() - started
            if name == "rollouts":
                prompts, completions, masks = result[:3]
                sizes[:] = [
                    sum(map(len, prompts + completions)),
                    sum(map(sum, masks)),
                    len(prompts[0]),
                ]
            return result

        return call

    def count(name):
        return lambda _, inputs: work.update({name: inputs[0].shape[:-1].numel()})

    model = trainer.model.get_base_model().model
    model.language_model.norm.register_forward_pre_hook(count("tokens through the decoder"))
    model.visual.merger.register_forward_pre_hook(count("patches through the tower"))
    trainer._generate = timed("rollouts", trainer._generate)
    trainer._get_per_token_logps_and_entropies = timed(
        "", trainer._get_per_token_logps_and_entropies
    )
    trainer.accelerator.backward = timed("backward", trainer.accelerator.backward)


def main(folder):
    parser = argparse.ArgumentParser(description=__doc__)
    add_model_options(parser)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--peers", choices=PEERS, nargs="*", default=["default", "static-cache"])
    args = parser.parse_args()
    print_hardware()
    build_model(folder / "model", args)
    system, scale = system_prompt(folder / "model"), 2 if args.full_size else 1
    question = sample((224 * scale, 128 * scale))
    settings = Settings(
        model={
            "name": str(folder / "model"),
            "frame_tokens": 28 * scale**2,
            "lora_rank": 4 * scale**2,
        },
        method={
            "prompts": {"system": system},
            "preview_frames": 10,
            "max_searches": SEARCHES + 1,
            "frames_per_search": 4,
            "max_turn_tokens": 24 * scale**2,
        },
        rl={"questions_per_step": 1, "group_size": GROUP, "rollouts_per_pass": GROUP},
        compute={"activation_checkpointing": args.full_size},
    )
    ours = ready(our_trainer(settings, question, Script(GROUP, SEARCHES), folder))
    sides = {"reelseek": (ours, [{"prompt": "0"}] * GROUP)}
    step(*sides["reelseek"])  # Also warms up the kernels, which both sides share.
    peer = partial(peer_trainer, ours, settings, question, folder)
    sides |= {f"TRL, {name}": peer(**PEERS[name]) for name in args.peers}
    seconds, sizes = {name: Counter() for name in sides}, {name: [] for name in sides}
    work = {name: Counter() for name in sides}
    for name, (trainer, _) in sides.items():
        watch(trainer, seconds[name], sizes[name], work[name])
    parse = partial(scripted_reply, Script(GROUP, SEARCHES))
    with patch("trl.trainer.grpo_trainer.parse_response", parse):
        jobs = {name: partial(step, *side) for name, side in sides.items()}
        medians = side_by_side(jobs, args.repeats, by_cpu=not has_gpu())

    print(f"{ours.model.num_parameters() / 1e6:,.0f} million parameters. A mean step:")
    for name, (tokens, trained, prompt) in sizes.items():
        each = f"{tokens // GROUP} tokens a rollout, {prompt} of prompt, {trained // GROUP} trained"
        print(f"  {name}: {each}")
        print("   ", ", ".join(f"{k} {v / args.repeats:.2f} s" for k, v in seconds[name].items()))
        print("   ", ", ".join(f"{v // args.repeats:,} {k}" for k, v in work[name].items()))
        # TRL does not close a turn that was cut off, which saves it one token a turn.
        assert trained == sizes["reelseek"][1] and abs(tokens / sizes["reelseek"][0] - 1) < 0.01
    mine = medians.pop("reelseek")
    for name in sorted(medians, key=medians.get, reverse=True):
        print(f"reelseek is {medians[name] / mine:.2f} times as fast as {name}.")


if __name__ == "__main__":
    tune_process()
    set_up_logs()
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["REELSEEK_CACHE"] = scratch
        main(Path(scratch))
