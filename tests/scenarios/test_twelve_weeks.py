import pytest

from advisor.domain.journal import Happening
from advisor.domain.proposal import State
from tests.support.twelve_weeks import TwelveWeeks

pytestmark = pytest.mark.faults


@pytest.mark.parametrize("from_topics", [False, True], ids=["per tenant", "topics"])
def test_auto_mode_can_be_left_alone(tmp_path, from_topics):
    figures = TwelveWeeks(tmp_path, from_topics=from_topics).play()
    assert figures.most_tier_changes <= 1
    assert figures.calm_weeks >= 0.99
    assert figures.near_smallest >= 0.9
    before, after = figures.starved_minutes
    assert after < 0.02 * before

    # The history is thinned from its fifth week and dropped from its fourteenth, which is the tenth here.
    assert figures.database_bytes[-1] < 1.03 * figures.database_bytes[-3]
    assert figures.objects[-1] < 1.01 * figures.objects[5]
    assert figures.troubles == {"History: Prometheus does not answer."}
    assert figures.journal[Happening.EPISODE] == figures.journal[Happening.EPISODE_OVER] > 0
    assert figures.journal[State.REPLACED] > 0  # growth was followed
    assert (figures.journal[Happening.RECOVERY], figures.journal[Happening.PAUSED]) == (1, 0)
