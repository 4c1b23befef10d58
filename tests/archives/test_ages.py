"""How the rules' durations are written."""

import pytest

from foureyes import InvalidInput
from foureyes.workflow.rules import Rules


@pytest.mark.parametrize("rule", ["archive_after", "erase_after"])
@pytest.mark.parametrize("age", [90, 1.5, "90", "1:30", "5 seconds", "Px", True, "0s", "4000d"])
def test_a_bad_age_is_refused_with_an_example(rule, age):
    with pytest.raises(InvalidInput, match=f"{rule}: it must be .* such as 30s, 24h or 90d"):
        Rules.from_data({rule: age})


@pytest.mark.parametrize("time", ["5 seconds", "0s", "4000d"])
def test_so_is_any_other_bad_duration(time):
    with pytest.raises(InvalidInput, match=r"time: it must be .* such as 30s, 24h or 90d"):
        Rules.from_data({"planning": {"ceilings": {"time": time}}})


@pytest.mark.parametrize("age", ["200ms", "90s", "90d", "400d", "3650d", None])
def test_what_is_shown_can_be_set_again(age):
    rules = Rules.from_data({"archive_after": age, "erase_after": age})
    assert Rules.from_data(rules.model_dump(mode="json")) == rules
