"""Excerpts of the published files, where REELSEEK_TEST_DATA has them."""

from collections import Counter
from dataclasses import replace

import pytest

from reelseek.components.config.settings import Annotations
from reelseek.components.data.importers.annotations import Reader


def read(root, name, path):
    return Reader(Annotations(format=name, path=path), root).read()


@pytest.mark.parametrize(
    ("name", "path", "rows", "labelled", "problems"),
    [
        ("videomme", "videomme", 33, 33, {}),
        ("longvideobench", "longvideobench", 50, 30, {}),
        ("haystack-lvbench", "haystack_lvbench", 25, 25, {}),
        ("haystack-lvbench", "longvideobench", 9, 9, {}),
        (
            "haystack-ego4d",
            "haystack_ego4d",
            25,
            24,
            {"key_frame_past_end": 3, "unmatched_answer": 1},
        ),
        ("mlvu", "mlvu", 30, 29, {"unmatched_answer": 1}),
        ("lvbench", "lvbench", 31, 31, {"bad_time": 2}),
        ("nextqa", "nextqa", 25, 25, {}),
        ("nextgqa", "nextgqa", 25, 25, {}),
        ("cgbench", "cgbench", 25, 25, {}),
        ("video-holmes", "video_holmes", 8, 8, {}),
    ],
)
def test_every_row_is_kept(real_data, name, path, rows, labelled, problems):
    found = read(real_data, name, path)
    assert len(found) == len({row.sample.id for row in found}) == rows
    assert sum(row.sample.answer is not None for row in found) == labelled
    assert Counter(problem.reason for row in found for problem in row.problems) == problems
    assert not any("N/A" in row.sample.options for row in found)


@pytest.mark.parametrize(
    ("name", "one", "other", "absent"),
    [
        ("videomme", "videomme.json", "videomme_json_file.json", {}),
        ("videomme", "videomme.json", "test-00000-of-00001.parquet", {}),
        ("lvbench", "LVBench.json", "video_info.meta.jsonl", {}),
        ("longvideobench", "lvb_val.json", "validation-00000-of-00001.parquet", {"key_frames": ()}),
        (
            "haystack-lvbench",
            "lvb_val_haystack_subset.json",
            "obj_LongVideoBench.json",
            {"id": "", "tags": {}, "subtitles": None, "subtitle_offset_s": 0},
        ),
    ],
)
def test_layouts_agree_on_all_that_both_hold(real_data, name, one, other, absent):
    folder = real_data / name.replace("-", "_")
    first, second = (
        [replace(row.sample, **absent) for row in read(folder, name, path)] for path in (one, other)
    )
    assert first == second
