import pytest

from reelseek.components.config import params
from reelseek.components.errors import ReelseekError


@pytest.mark.parametrize(
    ("key", "value"),
    [
        *(("cron", cron) for cron in ("every night", "", "61 * * * *", "0 0 30 2 *", "R * * * *")),
        ("timezone", "Paris"),
    ],
)
def test_a_schedule_that_cannot_fire_is_refused_like_any_wrong_setting(key, value):
    with pytest.raises(ReelseekError, match=f"reevaluation.{key}.*such as"):
        params.validate({"reevaluation": {key: value}}, "params.yaml")


@pytest.mark.parametrize("cron", ["30 2 * * mon-fri", "@daily", "* * * * * */20", None])
def test_ordinary_schedules_are_taken(cron):
    wanted = {"cron": cron, "timezone": "Europe/Paris"}
    assert params.validate({"reevaluation": wanted}, "params.yaml").reevaluation.cron == cron
