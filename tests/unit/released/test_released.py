"""What the first release stored is still recognised. That release wrote the file and the hashes."""

from pathlib import Path

from reelseek.components.config.settings import Settings
from reelseek.components.evaluation.answering import Candidate
from reelseek.components.evaluation.runner import provenance
from reelseek.components.inference.loading import settings_for
from reelseek.components.methods.method import build_agent
from reelseek.components.runtime.hashing import digest
from reelseek.components.tracking.registry import model_hash

MODEL = Path(__file__).parent


def test_a_model_keeps_its_registered_hash_and_its_agent():
    assert model_hash(MODEL) == "0a554235e35b85ab05d11bc9b0dd942b"
    stored = settings_for(str(MODEL), Settings(method={"name": "vseek"}))
    assert build_agent(stored.method) == build_agent(Settings().method)


def test_an_evaluation_resumes_and_compares():
    answering = provenance(Candidate("m", Settings(), "m"), subtitles=False).answering
    assert digest(answering) == "6723361031bf3340c4910e54f9d4f14c"
