import numpy as np
import pytest

from reelseek.components.config.settings import Settings
from reelseek.components.rewards.specs.calibration import (
    PropositionScores,
    best_threshold,
    calibrate,
)
from reelseek.components.rewards.specs.evidence import Detector
from reelseek.components.types import Completion, Episode, Frame, Observation, Sample, Turn
from reelseek.components.video.library import VideoLibrary
from tests.colours import ENCODER, install_colours, write_colours, write_srt
from tests.commands import CHECKOUT
from tests.manual import example

pytestmark = pytest.mark.usefixtures("colours")


def library(**sections):
    return VideoLibrary(Settings(**{"encoder": ENCODER} | sections))


def sample(path, specification, *evidence_s, **more):
    values = {"evidence_s": evidence_s, "specification": specification}
    return Sample(str(specification), path, "Q?", **values, **more)


def saw(*times_s):
    seen = (Observation((Frame("v", int(2 * time_s), time_s),)) for time_s in times_s)
    return Episode("e", "answered", turns=(Turn(Completion(""), observations=tuple(seen)),))


@pytest.mark.parametrize(
    ("threshold", "times_s", "expected"),
    [
        (0.9, (), 0),
        (0.9, (24,), 1 / 3),
        (0.9, (23.5, 24, 24), 2 / 3),
        (0.9, (8,), 0),
        (0.6, (8,), 2 / 3),
        (0.9, (39, 16, 31), 1),
    ],
)
def test_coverage_is_the_share_of_propositions_in_retrieved_clips(
    path, threshold, times_s, expected
):
    asked = sample(path, "red_car UNTIL (blue OR NOT green) AND red_car")
    assert Detector(library(), threshold).coverage(asked, saw(*times_s)) == expected


def test_the_formula_follows_the_videos_order_and_not_the_searches(path):
    detector, episode = Detector(library(), 0.9), saw(24, 16)
    texts = "blue UNTIL red", "red UNTIL blue", "red AND blue", None
    assert [detector.satisfied(sample(path, t), episode) for t in texts] == [1, 0, 0, 0]
    assert [detector.coverage(sample(path, t), episode) for t in texts] == [1, 1, 1, 0]
    assert not detector.satisfied(sample(path, "NOT red"), saw())


@pytest.mark.parametrize(
    ("words", "times_s", "expected"),
    [
        ("dont go", (0,), 1),
        ("don't go", (8,), 0),
        ("on", (0,), 0),
        ("go go", (0,), 0),
        ("we meet at a bridge", (8,), 1),
        ("we meet at the bridge at noon, sharp", (8,), 0),
        ("we meet at the bridge at noon, sharp", (8, 16), 1),
        ("你好", (32,), 1),
    ],
)
def test_spoken_propositions_match_the_words_of_retrieved_lines(
    path, tmp_path, words, times_s, expected
):
    cues = (11, 18, "DON'T go!"), (22, 25, "We meet at the bridge"), (27, 28, "at noon, sharp.")
    track = write_srt(tmp_path / "a.srt", *cues, (43, 44, "老师你好吗"))
    asked = sample(path, f'"subtitle_{words}"', subtitles=track, subtitle_offset_s=10)
    assert Detector(library(), 0.9).coverage(asked, saw(*times_s)) == expected


def test_what_is_not_indexed_is_not_found(path):
    thinned = Detector(library(video={"max_frames": 3}), 0.9)
    assert thinned.coverage(sample(path, "red & blue & subtitle_red"), saw(16, 24)) == 1 / 3


def test_the_threshold_withstands_absent_things_and_things_that_linger():
    scores = [(0.8, [0.1, 0.2]), (0.6, [0.7, 0.1, 0.1, 0.2]), (0.1, [0.1, 0.2])]
    # Between 0.2 and 0.6, 2/3 are detected and 1/12 are false alarms.
    trials = [PropositionScores("q", best, np.array(others)) for best, others in scores]
    assert best_threshold(trials) == pytest.approx(0.4)
    assert best_threshold([PropositionScores("q", 0.5, np.array([0.5]))]) == 0.5


def test_calibration_on_evidence_leaves_out_spoken_and_negated_propositions(path, caplog):
    samples = [
        sample(path, "red & !green & subtitle_hi", (20, 26)),
        sample(path, "green", key_times_s=(3.0,)),
        sample(path, "blue", (99, 100)),
    ]
    found = calibrate(library(), samples)
    assert found.threshold == pytest.approx((0.707 + 1) / 2, abs=0.01)
    assert (found.positives, found.propositions, found.other_clips) == ("evidence", 2, 7)
    assert found.detection_rate == 1 and found.false_alarm_rate in (0, 1 / 8)
    assert "badly" not in caplog.text
    given = calibrate(library(), samples, 0.5)
    assert (given.threshold, given.chosen_by) == (0.5, "setting")
    assert given.false_alarm_rate == pytest.approx((1 / 3 + 2 / 4) / 2, abs=1e-4)


def test_without_evidence_a_proposition_is_taken_to_be_in_its_best_clip(path):
    found = calibrate(library(), [sample(path, "red U blue")])
    assert found.threshold == pytest.approx((0.707 + 1) / 2, abs=0.01)
    assert (found.positives, found.detection_rate, found.false_alarm_rate) == ("best_clip", 1, 0)


def test_videos_of_one_clip_are_compared_with_each_other(tmp_path):
    samples = [sample(write_colours(tmp_path / f"{c}.mp4", c[0]), c) for c in ("red", "blue")]
    assert calibrate(library(), samples).threshold == pytest.approx(0.5, abs=0.01)
    for too_few in samples[:1], []:
        assert calibrate(library(), too_few).chosen_by == "default"


def test_an_untrained_encoder_calibrates_with_a_warning(path, caplog):
    samples = [sample(path, "car", (at_s, at_s + 8)) for at_s in range(0, 40, 8)]
    found = calibrate(library(encoder={"name": "tiny"}), samples)
    assert found.detection_rate == found.false_alarm_rate
    assert "tiny separates the propositions badly" in caplog.text


def test_the_manuals_clip_encoder_runs(path, tmp_path, monkeypatch):
    manual = (CHECKOUT / "docs/methods/your-own.md").read_text()
    install_colours(tmp_path, monkeypatch, example("methods/your-own.md", "hues.py"))
    assert 'colours = "hues:Colours"' in manual
    assert Detector(library(), 0.9).coverage(sample(path, "red_car U blue"), saw(24)) == 0.5
