"""What the first release stored is still recognised. That release wrote the files and hashes."""

import json
import shutil
from pathlib import Path

from reelseek.components.config.settings import EXHAUSTIVE_SEARCH, Settings
from reelseek.components.data.samples import read_samples
from reelseek.components.evaluation.answering import Candidate
from reelseek.components.evaluation.provenance import differences, read_provenance
from reelseek.components.evaluation.runner import provenance
from reelseek.components.inference.loading import settings_for
from reelseek.components.methods.method import build_agent
from reelseek.components.runtime.files import read_records, to_row
from reelseek.components.tracking.registry import model_hash
from reelseek.components.tracking.versions import registered
from reelseek.components.types import Episode
from reelseek.tasks.upgrade.registry import retag_versions
from tests.released import FILES


def test_a_model_keeps_its_agent():
    stored = settings_for(str(FILES), Settings(method={"name": "vseek"}))
    assert build_agent(stored.method) == build_agent(Settings().method)
    assert not (stored.encoder.quantize or stored.encoder.coarse_to_fine or stored.video.max_frames)


def test_a_registered_model_is_found_again_after_the_upgrade(tmp_path, monkeypatch):
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)
    (tmp_path / "params.yaml").write_text("format: 2")
    (folder := tmp_path / "outputs" / "rl").mkdir(parents=True)
    shutil.copy(FILES / "reelseek.json", folder)
    with registered(tmp_path, Settings()) as model:
        model.store.create_registered_model(model.name)
        for tag in ("another model's", "0a554235e35b85ab05d11bc9b0dd942b"):
            model.store.create_model_version(model.name, str(folder), tags={"model_hash": tag})
        assert len(list(retag_versions(tmp_path))) == 1
        assert model.tagged({"model_hash": model_hash(folder)}).number == "2"
        assert not list(retag_versions(tmp_path))


def test_an_evaluation_resumes_and_compares():
    def changes(**method):
        then = Settings(method=method, video={"max_frames": 2048}, encoder=EXHAUSTIVE_SEARCH)
        now = provenance(Candidate("m", then, "m"), subtitles=False)
        return differences(read_provenance(FILES).answering, now.answering)

    assert not changes()
    assert changes(long_video_frames=6) == {"method.long_video_frames": [12, 6]}


def test_samples_and_episodes_open_whole():
    def rows(name):
        return [json.loads(line) for line in (FILES / name).read_text().splitlines()]

    assert list(map(to_row, read_records(FILES / "traces.jsonl", Episode))) == rows("traces.jsonl")
    for sample, row in zip(read_samples(FILES / "test.jsonl"), rows("test.jsonl"), strict=True):
        assert Path(sample.video).resolve() == (FILES / row["video"]).resolve()
        assert to_row(sample) | {"video": row["video"]} == row
