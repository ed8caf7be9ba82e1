"""A small video with a question about it, and scripted ways to play an episode."""

from reelseek.components.agent.rollout import run_episodes
from reelseek.components.config.settings import Settings
from reelseek.components.inference.batches import run_batched
from reelseek.components.methods.method import build_agent
from reelseek.components.methods.rewarding import reward_terms, reward_weights
from reelseek.components.policies.scripted import ScriptedPolicy
from reelseek.components.teacher.template import template_teacher
from reelseek.components.types import Frame, Sample, ToolCall
from reelseek.components.video.library import VideoLibrary
from tests.clips import Event, write_clip


def settings(**sections):
    small = {
        "encoder": {"name": "tiny"},
        "model": {"name": "tiny", "frame_tokens": 6},
        "method": {"preview_frames": 2, "max_searches": 2, "frames_per_search": 2},
    }
    return Settings(
        **{name: small.get(name, {}) | sections.get(name, {}) for name in small | sections}
    )


SETTINGS = settings()
AGENT = build_agent(SETTINGS.method)


def scene(folder, name="scene", colour=(255, 0, 0), answer="red", duration_s=10):
    """A square shows from 4 s to 6 s, where the preview misses it."""
    path = write_clip(folder / f"{name}.mp4", duration_s, [Event(4, 6, colour)], fps=4)
    return Sample(name, str(path), "What colour is the square?", (), answer, ((4.0, 5.75),))


def search(**arguments):
    """Without a query the frames are evenly spaced, so the test decides what is found."""
    return AGENT.dialect.write("Look.", ToolCall("seek_video_frames", arguments))


def answer(text):
    return AGENT.dialect.write("Seen.", text)


def saying(*turns):
    def script(request):
        return turns[sum(message.role == "assistant" for message in request.conversation)]

    return ScriptedPolicy("script", script)


def play(sample, *turns, library=None, agent=AGENT):
    library = library or VideoLibrary(SETTINGS)
    return run_episodes([sample.without_target()], agent, saying(*turns), library)[0]


def ask_all(searcher, samples, journal):
    return run_batched(
        "test", lambda: searcher, samples, journal, searcher.settings.model.batch_size
    )


def conversation_of(sample, *turns, library):
    return AGENT.conversation(sample.without_target(), play(sample, *turns, library=library))


def settings_of(name, **method):
    budgets = {"preview_frames": 4, "frames_per_search": 4, "max_searches": 4}
    return settings(method={"name": name, **budgets, **method})


def agent_of(name, **method):
    return build_agent(settings_of(name, **method).method)


def text_of(message):
    return "".join("[frame]" if isinstance(part, Frame) else part for part in message.parts)


def times(frames):
    return [frame.time_s for frame in frames]


def reward_of(name, sample, episode, detector=None, **rl):
    own = settings(method={"name": name}, rl=rl)
    terms = reward_terms(own, detector)
    return sum(w * terms[term](sample, episode) for term, w in reward_weights(own).items())


def taught(sample, agent, solutions=(), library=None):
    library = library or VideoLibrary(SETTINGS)
    teacher = template_teacher({sample.id: sample}, agent, library, solutions)
    return run_episodes([sample.without_target()], agent, teacher, library)[0]
