"""Where a benchmark's official scorer departs from plain accuracy by tag."""

from collections.abc import Iterator

from reelseek.components.types import Sample


def groups_of(sample: Sample) -> Iterator[tuple[str, str]]:
    """Each tag and value that the sample counts towards."""
    for tag, value in sample.tags.items():
        if sample.benchmark == "lvbench" and tag == "question_type":
            yield from ((tag, kind) for kind in dict.fromkeys(map(str.strip, value.split("|"))))
        elif sample.benchmark in ("nextqa", "nextgqa") and tag == "type":
            yield tag, "TN" if value == "TP" else value
            yield "type_group", value[:1]
        else:
            yield tag, value


def macro_task(sample: Sample) -> str | None:
    """The task whose accuracy enters MLVU's M-Avg, which leaves out the open-ended ones."""
    return sample.tags.get("task") if sample.benchmark == "mlvu" and sample.options else None
