import hashlib
import json
from dataclasses import replace

from reelseek.components.data.importers.table import read_table
from reelseek.components.data.rows import Row
from reelseek.components.data.samples import read_rows, write_rows, write_samples
from reelseek.components.operations.lineage import _data_version
from reelseek.components.review.outcomes import DECISIONS, apply_reviews, content_hash
from reelseek.components.runtime.hashing import content_id
from reelseek.components.types import Sample


def test_a_bad_formula_is_named_with_its_row_until_it_is_typed_again(tmp_path):
    table, stored = tmp_path / "q.csv", tmp_path / "samples.jsonl"
    table.write_text('video,question,VETL\na,1?,"""red van"" until dog"\na,2?,red van\na,3?,\n')
    rows = read_table(table, mapping={"specification": "VETL"}).rows
    assert rows[1].origin.endswith("3")
    write_rows(stored, rows)
    good, bad, empty = read_rows(stored)
    assert (good.sample.specification, good.problems) == ('"red van" until dog', ())
    assert (bad.sample.specification, empty.sample.specification, empty.problems) == (
        None,
        None,
        (),
    )
    assert [problem.reason for problem in bad.problems] == ["bad_specification"]
    assert "'red van' is ignored: at character 5" in bad.problems[0].detail
    stored.write_text(stored.read_text().replace('"2?"', '"2?", "specification": "red_van"'))
    assert read_rows(stored)[1].problems == ()


def test_a_sample_without_one_is_stored_and_versioned_as_before(tmp_path):
    (video := tmp_path / "a.mp4").write_text("1")
    write_samples(
        stored := tmp_path / "s.jsonl", [sample := Sample("a", str(video), "Q?")], tmp_path
    )
    line = '{"format": 1, "id": "a", "video": "a.mp4", "question": "Q?", "answer": null}\n'
    assert stored.read_text() == line
    before = (
        '{"answer": null, "benchmark": null, "evidence_s": [], "id": "a", "key_frames": [], '
        '"key_times_s": [], "options": [], "question": "Q?", "subtitle_offset_s": 0.0, '
        f'"subtitles": false, "tags": {{}}, "video": "{content_id(video)}"}}'
    )
    assert _data_version([sample]) == hashlib.sha256(before.encode()).hexdigest()[:32]
    assert _data_version([replace(sample, specification="van")]) != _data_version([sample])


def test_decisions_outlast_a_new_specification_and_a_correction_discards_it(tmp_path):
    rows, lines = [], []
    for answer in "Red.", "pink":
        sample = Sample(answer, "a.mp4", f"Is it {answer}?", (), "red")
        rows.append(Row(replace(sample, specification="red_van"), answer, review=True))
        said = {"verdict": "corrected", "answer": answer, "corrected_answer": answer}
        lines.append(
            {"id": "", "content_hash": content_hash(sample, "v"), "reviewer": "test"} | said
        )
    (tmp_path / DECISIONS).parent.mkdir()
    (tmp_path / DECISIONS).write_text("\n".join(map(json.dumps, lines)))
    reviewed = apply_reviews(rows, {"a.mp4": "v"}, tmp_path)
    assert [row.sample.specification for row in reviewed.kept] == ["red_van", None]
    assert [(row.origin, p.reason) for row, p in reviewed.warned] == [
        ("pink", "stale_specification")
    ]
