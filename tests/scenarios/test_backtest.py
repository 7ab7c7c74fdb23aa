"""`backtest`, from a file and from the database."""

import numpy as np
import pandas as pd
import pytest

from advisor.domain.clock import DAY, HOUR
from advisor.domain.quota import Resource
from tests.support.commands import cli
from tests.support.rig import POLICY
from tests.support.scenes import Scene


@pytest.fixture
def export(folder):
    """Two weeks with no quotas. On the last day the job starts late, and a small service has a burst."""
    scene = Scene().job("etl", 250).burst("ads", 20, day=13, hour=20, hours=0.5)
    last_day = scene.workloads["etl"].ingress[scene.time.during(scene.now - DAY, DAY)]
    last_day[:] = np.roll(last_day, 7 * HOUR // scene.time.step)
    history = scene.history()
    rates = pd.DataFrame(history.usage[Resource.INGRESS].mean.T, history.epochs, history.tenants)
    rates.rename_axis(index="timestamp", columns="principal").stack().rename("ingress").to_csv("history.csv")
    (folder / "policy.yaml").write_text(POLICY.format(mode="advise", interval="1m"))
    return "history.csv"


def test_auto_mode_ends_the_overload_and_lets_a_late_job_finish(export, folder):
    result = cli("backtest", "--history", export, "--last", "2d", "--format", "json").json
    before, auto = result["no_quotas"], result["auto"]
    assert before == result["present_quotas"]
    assert before["overloaded_minutes"] > 300 > 10 > auto["overloaded_minutes"]
    assert auto["throttled_minutes"].get("ads", 0) <= 2
    assert [run["principal"] for run in auto["runs"] if run["end"]] == ["etl", "etl"]
    assert auto["writes"] > auto["loans"] >= 2
    assert sorted(path.name for path in folder.iterdir()) == ["history.csv", "policy.yaml"]


def test_the_database_gives_the_same_as_its_file_and_is_left_as_it_was(export, folder):
    from_file = cli("backtest", "--history", export, "--last", "12h").out
    cli("import", export)
    stored = (folder / "quota-advisor.db").read_bytes()
    assert cli("backtest", "--last", "12h").out.split("Demand and")[0] == from_file.split("Demand and")[0]
    assert (folder / "quota-advisor.db").read_bytes() == stored
    assert "Minutes overloaded" in from_file


def test_too_little_history_gets_one_message(export):
    result = cli("backtest", "--history", export, "--last", "14d")
    assert (result.status, "needs a day of history before it" in result.err) == (2, True)
