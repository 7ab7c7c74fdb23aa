import pytest

from tests.support.kills import kill_and_recover, kill_points

pytestmark = pytest.mark.faults


def test_a_kill_at_any_stage_loses_nothing_and_repeats_nothing(tmp_path, tmp_path_factory):
    """A sample, with at least one kill at each stage. `python -m benchmarks.kills` makes 200."""
    points = kill_points(tmp_path, kills=44, seed=0)
    stages = {("cut", "writing"), ("rollback", "reading back"), ("window", "storing the intent")}
    assert stages | {("loan", "writing"), ("recall", "reading back")} <= dict(points).keys()
    faults = {point: kill_and_recover(tmp_path_factory.mktemp("kill"), point[1]) for point in points}
    assert {point: found for point, found in faults.items() if found} == {}
