"""Edits a copy of the real package, and sees which stages' code has changed."""

import re
import shutil

import pytest

from reelseek.components.pipeline import code_hash
from reelseek.components.pipeline.code_hash import ROOT, code_hashes

STAGES = ("ingest", "curate", "index", "filter_guessable", "baseline", "sft", "rl", "evaluate")
TRAINING = {"baseline", "sft", "rl"}


@pytest.fixture
def package(tmp_path):
    return shutil.copytree(ROOT, tmp_path / "components", ignore=shutil.ignore_patterns("*.pyc"))


def hashes_under(package, stages):
    code = code_hash._Code(package)
    return {stage: code_hash._stage_hashes(code, stage) for stage in stages}


def stale(package):
    edited = hashes_under(package, STAGES)
    return {stage for stage in STAGES if code_hashes(stage) != edited[stage]}


def edit(package, old, new, pattern="*.py"):
    paths = [path for path in package.rglob(pattern) if re.search(old, path.read_text())]
    assert paths
    for path in paths:
        path.write_text(re.sub(old, new, path.read_text()))


def test_prose_and_what_no_stage_uses_make_nothing_stale(package):
    edit(package, r'(?m)^( *""")([A-Z])', r"\1Reworded. \2")
    edit(package, r'(logger\.info\(\s*")', r"\1Reworded. ")
    edit(package, r'description="', 'description="Reworded. ', "settings/*.py")
    edit(package, r"\Z", "\n# A remark.\n", "*.yaml")
    edit(package, r"\Z", "\n\ndef unused():\n    return 1\n", "matcher.py")
    edit(package, r"(class (Settings|Rl)\(Section\):\n)", r"\1    novelty: int = 3\n")
    shutil.copy(package / "methods" / "vseek.yaml", package / "methods" / "new.yaml")
    assert not stale(package)


def test_moving_and_renaming_modules_makes_nothing_stale(package):
    (package / "rewards" / "terms.py").rename(package / "agent" / "earning.py")
    edit(package, r"rewards\.terms\b", "agent.earning")
    (package / "video").rename(package / "footage")
    edit(package, r"components\.video\b", "components.footage")
    assert not stale(package)


def test_stylesheets_and_templates_concern_only_the_stages_that_write_pages(package):
    for pattern in ("*.css", "*.html", "*.js"):
        edit(package, r"\Z", " ", pattern)
    assert stale(package) == {"curate", "evaluate"}


@pytest.mark.parametrize(
    ("file", "old", "new", "wanted"),
    [
        ("advantages.py", r"(?m)^    return ", "    return 2 * ", {"rl"}),
        ("settings/training.py", r"default=0\.005", "default=0.05", {"rl"}),
        ("training/__init__.py", r"\Z", "\nimport torch\ntorch.manual_seed(1)\n", TRAINING),
    ],
)
def test_a_change_of_behaviour_makes_only_its_stages_stale(package, file, old, new, wanted):
    edit(package, old, new, file)
    assert stale(package) == wanted


def test_lazy_imports_child_processes_and_prompts_count(package):
    edits = {
        "index": ("video/worker.py", "while True", "while False"),  # A child process runs it.
        "sft": ("tiny.py", r"manual_seed\(", "manual_seed(1 + "),
        "filter_guessable": ("uniform.yaml", "briefly", "at length"),
        "rl": ("prompts.yaml", "Answer now", "Stop"),
    }
    for stage, (file, old, new) in edits.items():
        (path,) = package.rglob(file)
        original = path.read_text()
        edit(package, old, new, file)
        assert hashes_under(package, [stage])[stage] != code_hashes(stage), file
        path.write_text(original)


def test_remembered_hashes_last_only_until_a_file_changes(package, monkeypatch):
    def in_a_new_process():
        monkeypatch.setattr(code_hash, "_INSTALLED", code := code_hash._Code(package))
        monkeypatch.setattr(code_hash, "_loaded_id", code_hash._source_id)
        return code_hashes("fingerprint"), code.module.cache_info().currsize

    monkeypatch.setattr(code_hash, "ROOT", package)
    (package / "stages" / "fingerprint.py").write_text("LIMIT = 1\n")
    first, parsed = in_a_new_process()
    assert parsed and in_a_new_process() == (first, 0)
    edit(package, "LIMIT = 1", "LIMIT = 2", "stages/fingerprint.py")
    assert in_a_new_process()[0]["LIMIT"] != first["LIMIT"]
