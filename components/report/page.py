"""The run report: one HTML file that opens offline."""

import base64
import hashlib
from collections.abc import Mapping, Sequence
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from reelseek.components.data.funnel import FunnelStep
from reelseek.components.metrics import text
from reelseek.components.metrics.paired import PairedResults
from reelseek.components.report import charts, thumbnails
from reelseek.components.report.episode_view import (
    ScoredEpisode,
    frames_by_priority,
    page_records,
    runs_of,
)
from reelseek.components.report.funnel_view import duration, funnel_view
from reelseek.components.report.score_tables import score_tables
from reelseek.components.review import STATIC
from reelseek.components.rewards.events import MIN_IOU
from reelseek.components.runtime.files import atomic
from reelseek.components.types import Episode, FrameSource, Sample

_TEMPLATES = Path(__file__).parent / "templates"


def write_report(
    path: Path,
    *,
    metrics: Mapping[str, text.Scores],
    samples: Sequence[Sample],
    episodes: Mapping[str, Sequence[Episode]],
    frames: FrameSource,
    funnel: Sequence[FunnelStep] = (),
    curves: Mapping[str, Sequence[Mapping[str, float]]] = {},
    rewards: Mapping[str, float] = {},
    notes: Sequence[str] = (),
    sets: Mapping[str, PairedResults] = {},
) -> None:
    """Sections with no data are left out.

    `metrics`, `episodes` and `curves` are keyed by model, baselines first, and `sets` by the
    set's name. `rewards` holds the weight of each reward term.
    """
    overlaps = (scores["events"]["min_iou"] for scores in metrics.values() if "events" in scores)
    min_iou = next(overlaps, MIN_IOU)
    runs = {name: runs_of(samples, run, name in metrics, min_iou) for name, run in episodes.items()}
    every = [run for model in runs.values() for run in model.values()]
    pictures = thumbnails.make_thumbnails(frames, map(frames_by_priority, every))
    records = page_records(samples, runs, pictures, rewards)
    models = dict.fromkeys(
        [*runs, *metrics, *(name for set_ in sets.values() for name in set_.metrics)]
    )
    style = _joined(_TEMPLATES / "report.css", STATIC / "timeline.css", _TEMPLATES / "episodes.css")
    script = _joined(STATIC / "timeline.js", _TEMPLATES / "episode.js", _TEMPLATES / "browse.js")
    page = (
        _environment()
        .get_template("report.html")
        .render(
            colours={name: f"c{at % 8}" for at, name in enumerate(models)},
            question_count=len(samples),
            video_count=len({sample.video for sample in samples}),
            results=score_tables(PairedResults(metrics, samples, episodes)) if metrics else None,
            frames_chart=charts.frames_chart(metrics, {n: _outcomes(r) for n, r in runs.items()}),
            sets={name: score_tables(set_) for name, set_ in sets.items() if set_.metrics},
            curves=charts.training_charts(curves),
            funnel=funnel_view(funnel) if funnel else None,
            notes=notes,
            models=list(runs),
            episode_count=len(every),
            has_evidence=any(run.evidence for run in every),
            has_events=any(run.found is not None for run in every),
            records=records,
            thumbnails=pictures,
            limits=thumbnails,
            style=style,
            script=script,
        )
    )
    with atomic(Path(path)) as scratch:
        # A reply that was cut inside a character can hold half of a surrogate pair.
        scratch.write_bytes(page.encode("utf-8", errors="replace"))


def _environment() -> Environment:
    environment = Environment(
        loader=FileSystemLoader(_TEMPLATES),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        percent=text.percent,
        interval=text.interval,
        points=text.points,
        points_interval=text.points_interval,
        short=charts.short,
        duration=duration,
        grouped="{:,}".format,
        sha256=lambda text: base64.b64encode(hashlib.sha256(text.encode()).digest()).decode(),
    )
    environment.policies["json.dumps_kwargs"] = {"ensure_ascii": False, "separators": (",", ":")}
    return environment


def _joined(*files: Path) -> str:
    return "\n".join(file.read_text(encoding="utf-8") for file in files)


def _outcomes(runs: Mapping[str, ScoredEpisode]) -> list[tuple[int, bool]]:
    return [
        (len(run.episode.preview) + len(run.episode.searched), run.right)
        for run in runs.values()
        if run.right is not None
    ]
