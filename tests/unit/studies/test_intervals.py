import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from reelseek.components.metrics import uncertainty
from reelseek.components.studies.intervals import DIFFERENCE, SHARE, estimate

VIDEOS = list("abcd")
# Videos' means are 0.4, 0.5, 0.5 and 0.6: a standard error of 0.040825, and t(3) is 3.1824.
OVER_VIDEOS = 0.12992


@pytest.fixture(scope="module", autouse=True)
def few_resamples():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(uncertainty, "_RESAMPLES", 40)
        yield


@pytest.mark.parametrize(
    ("table", "margin"),
    [
        ([[0.4, 0.5, 0.5, 0.6]], OVER_VIDEOS),
        ([[0.4, 0.5, 0.5, 0.6]] * 3, OVER_VIDEOS),
        # Seeds' means are 0.48, 0.5 and 0.52: 4.3027 x 0.011547 is 0.049683, added in quadrature.
        ([[0.38, 0.48, 0.48, 0.58], [0.4, 0.5, 0.5, 0.6], [0.42, 0.52, 0.52, 0.62]], 0.13910),
        # Four residuals of 0.03 take off 3.1824^2 x 0.0036 / (6 degrees of freedom x 12 cells).
        ([[0.41, 0.45, 0.48, 0.58], [0.4, 0.5, 0.5, 0.6], [0.39, 0.55, 0.52, 0.62]], 0.13727),
        # Seeds that differ only by noise cannot narrow it.
        ([[0.5, 0.4, 0.5, 0.6], [0.3, 0.6, 0.5, 0.6]], OVER_VIDEOS),
    ],
)
def test_margins_worked_out_by_hand(table, margin):
    found = estimate(table, VIDEOS, SHARE)
    assert found["mean"] == pytest.approx(0.5)
    assert found["interval"] == pytest.approx([0.5 - margin, 0.5 + margin], abs=1e-5)
    assert found["questions_interval"][1] == pytest.approx(0.5 + OVER_VIDEOS, abs=1e-5)


def test_counts_keep_their_unit_and_a_fixed_count_has_no_spread():
    assert estimate([[4, 5, 5, 6]], VIDEOS, None)["interval"] == pytest.approx(
        [3.7008, 6], abs=1e-4
    )
    assert estimate([[8] * 4] * 2, VIDEOS, None)["interval"] == [8, 8]
    assert estimate([[0] * 4] * 2, VIDEOS, None)["interval"] == [0, 0]


def test_one_lucky_seed_is_not_a_gain():
    table = [[1] * 120 + [0] * 280, [0] * 400, [0] * 400]
    found = estimate(table, [str(n % 100) for n in range(400)], DIFFERENCE)
    assert found["seeds"] == pytest.approx([0.3, 0, 0])
    assert found["interval"][0] < 0 < found["questions_interval"][0]


tables = st.integers(1, 12).flatmap(
    lambda size: st.tuples(
        st.lists(
            st.lists(st.integers(-1, 1), min_size=size, max_size=size), min_size=1, max_size=4
        ),
        st.lists(st.sampled_from(VIDEOS), min_size=size, max_size=size),
    )
)


@given(tables)
def test_the_interval_holds_the_narrower_one_and_ignores_order_and_repeats(case):
    table, videos = case
    found = estimate(table, videos, DIFFERENCE)
    (low, high), (inner_low, inner_high) = found["interval"], found["questions_interval"]
    bounds = [-1, low, inner_low, found["mean"], inner_high, high, 1]
    assert min(np.diff(bounds)) > -1e-9
    assert low < high
    # Asking each question twice tells no more about other videos.
    again = estimate([row[::-1] * 2 for row in table[::-1]], videos[::-1] * 2, DIFFERENCE)
    assert again["seeds"] == pytest.approx(found["seeds"][::-1])
    assert again["interval"] == pytest.approx(found["interval"], abs=0.02)


@pytest.mark.parametrize(("seed_spread", "video_spread"), [(0, 0), (0.05, 0), (0.02, 0.15)])
def test_it_covers_the_true_mean_whichever_source_of_luck_leads(seed_spread, video_spread):
    random, places = np.random.default_rng(0), np.repeat(np.arange(30), 4)
    covered = 0
    for _ in range(200):
        by_video = random.normal(0, video_spread, 30)[places]
        chances = 0.5 + random.normal(0, seed_spread, (3, 1)) + by_video
        low, high = estimate(random.random((3, 120)) < chances, places.astype(str), SHARE)[
            "interval"
        ]
        covered += low < 0.5 < high
    assert covered >= 186
