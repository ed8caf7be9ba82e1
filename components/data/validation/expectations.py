"""The Great Expectations suite that `reelseek check` and the curate stage share."""

import logging
import warnings
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from reelseek.components.types import LETTERS


class Rule(NamedTuple):
    unusable: bool
    """Whether a sample that breaks it is set aside. Otherwise it is only a warning."""
    expectation: str
    arguments: dict[str, Any]
    broken: Callable[[Sequence[Any]], list[bool]]
    """The expectation in plain Python: for each value of its column, whether it fails."""


def _each(fails: Callable[[Any], bool]) -> Callable[[Sequence[Any]], list[bool]]:
    return lambda values: list(map(fails, values))


def _repeated(values: Sequence[Any]) -> list[bool]:
    uses = Counter(values)
    return [value is not None and uses[value] > 1 for value in values]


def _present(column: str) -> Rule:
    broken = _each(lambda value: value is None)
    return Rule(True, "ExpectColumnValuesToNotBeNull", {"column": column}, broken)


def _absent(column: str, unusable: bool = True) -> Rule:
    broken = _each(lambda value: value is not None)
    return Rule(unusable, "ExpectColumnValuesToBeNull", {"column": column}, broken)


def _at_most(column: str, most: int, unusable: bool = True) -> Rule:
    arguments, broken = {"column": column, "max_value": most}, _each(lambda value: value > most)
    return Rule(unusable, "ExpectColumnValuesToBeBetween", arguments, broken)


def _never(column: str, banned: object) -> Rule:
    arguments = {"column": column, "value_set": [banned]}
    broken = _each(lambda value: value == banned)
    return Rule(True, "ExpectColumnValuesToNotBeInSet", arguments, broken)


def _unique(column: str) -> Rule:
    return Rule(True, "ExpectColumnValuesToBeUnique", {"column": column}, _repeated)


# A sample that breaks several rules is counted under the first. Nulls pass all but `_present`.
RULES = {
    "extra_cells": _absent("extra_cells"),
    "no_id": _present("id"),
    "no_video": _present("video"),
    "no_question": _present("question"),
    "missing_video": _absent("video_error"),
    "empty_video": _never("video_bytes", 0),
    "bad_options": _absent("bad_options"),
    "single_option": _never("options", 1),
    "too_many_options": _at_most("options", len(LETTERS)),
    "unmatched_answer": _absent("unmatched_answer"),
    "bad_event": _absent("bad_event"),
    "bad_split": _absent("bad_split"),
    "split_conflict": _absent("split_conflict"),
    "unlabelled": _present("label"),
    "ambiguous_answer": _at_most("right_options", 1),
    "conflicting_answers": _at_most("answers_to_question", 1),
    "duplicate_id": _unique("id"),
    "duplicate_question": _unique("answered_question"),
    "shared_video": _absent("shared_video"),
    "shared_video_name": _absent("shared_video_name", unusable=False),
    "repeated_options": _at_most("repeated_options", 0, unusable=False),
    "empty_option": _at_most("empty_options", 0, unusable=False),
    "bad_time": _absent("bad_time", unusable=False),
    "past_the_end": _absent("past_the_end", unusable=False),
    "date_cell": _absent("date_cell", unusable=False),
    "bad_key_frame": _absent("bad_key_frame", unusable=False),
    "key_frame_past_end": _absent("key_frame_past_end", unusable=False),
    "bad_tags": _absent("bad_tags", unusable=False),
    "bad_specification": _absent("bad_specification", unusable=False),
    "missing_subtitles": _absent("missing_subtitles", unusable=False),
}


def validate_quickly(facts: Sequence[Mapping[str, Any]]) -> dict[str, list[int]]:
    """What `validate` returns, without the seconds that Great Expectations takes to import."""
    failures = {
        reason: rule.broken([fact[rule.arguments["column"]] for fact in facts])
        for reason, rule in RULES.items()
    }
    return {reason: [at for at, fails in enumerate(v) if fails] for reason, v in failures.items()}


def validate(facts: Sequence[Mapping[str, Any]]) -> dict[str, list[int]]:
    """For each rule, the positions of the rows that break it."""
    if not facts:
        return {reason: [] for reason in RULES}
    logging.getLogger("great_expectations").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        results = _run_suite(facts)
    broken = {}
    for result in results:
        reason = result.expectation_config.meta["reason"]
        # An expectation that raised is returned as a failure with no rows, which must not pass.
        if "unexpected_count" not in result.result:
            raise RuntimeError(f"The check {reason} could not run: {result.exception_info}")
        broken[reason] = list(result.result.get("unexpected_index_list") or [])
    return {reason: broken[reason] for reason in RULES}


def _run_suite(facts: Sequence[Mapping[str, Any]]) -> Any:
    import great_expectations as gx
    import pandas as pd
    from great_expectations.data_context.types import base

    config = base.DataContextConfig(
        store_backend_defaults=base.InMemoryStoreBackendDefaults(init_temp_docs_sites=False),
        analytics_enabled=False,
        progress_bars=base.ProgressBarsConfig(globally=False),
    )
    context = gx.get_context(project_config=config, mode="ephemeral")
    asset = context.data_sources.add_pandas("samples").add_dataframe_asset("samples")
    batch = asset.add_batch_definition_whole_dataframe("all").get_batch(
        {"dataframe": pd.DataFrame(facts)}
    )
    expectations = [
        getattr(gx.expectations, rule.expectation)(
            **rule.arguments,
            severity="critical" if rule.unusable else "warning",
            meta={"reason": reason},
        )
        for reason, rule in RULES.items()
    ]
    suite = gx.ExpectationSuite("samples", expectations=expectations)
    complete = {"result_format": "COMPLETE", "return_unexpected_index_query": False}
    return batch.validate(suite, result_format=complete).results
