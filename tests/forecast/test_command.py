import csv
import io

import numpy as np
import pytest

from tests.support.commands import cli
from tests.support.forecast_traffic import WEEK, job, moments, noisy, service

HOURS = 4 * WEEK
ODD = '=a,"b"[red]$x^$'
POLICY = """
cluster: {name: test}
tiers:
  bronze: {ingress: 2 MB/s, egress: 6 MB/s}
  silver: {ingress: 12 MB/s, egress: 30 MB/s}
"""


@pytest.fixture
def forecast(folder):
    traffic = {
        "checkout": 2e4 * service(HOURS) * (1 + np.arange(HOURS) / WEEK / 10),
        "etl": 1e5 * job(HOURS, lambda at: at.hour == 2),
        ODD: np.where(np.arange(HOURS) >= HOURS - 6, 1e6, np.nan),
    }
    with (folder / "history.csv").open("w", newline="") as file:
        rows = csv.writer(file)
        rows.writerow(["timestamp", "principal", "ingress", "egress"])
        for tenant, rates in traffic.items():
            for moment, rate in zip(moments(HOURS), noisy(rates, 0.02), strict=True):
                if rate > 0:
                    rows.writerow([moment.isoformat(), tenant, rate, 3 * rate if tenant == "etl" else ""])
    return lambda *arguments: cli("forecast", "--history", "history.csv", *arguments)


def test_csv_has_each_hour_after_the_history_for_each_direction_that_is_known(forecast, folder):
    result = forecast("--horizon", "7d", "--format", "csv")
    header, *rows = csv.reader(io.StringIO(result.out))
    assert header == ["principal", "direction", "timestamp", "p50", "p90", "p95", "p99"]
    assert len(rows) == 4 * WEEK
    assert (rows[0][2], rows[-1][2]) == ("2027-02-01T00:00:00Z", "2027-02-07T23:00:00Z")
    p50 = {tuple(row[:3]): float(row[3]) for row in rows}
    assert p50["etl", "ingress", "2027-02-03T02:00:00Z"] == pytest.approx(50e6, rel=0.05)
    assert p50["etl", "egress", "2027-02-03T03:00:00Z"] == pytest.approx(1.5e6, rel=0.05)
    assert p50[f"'{ODD}", "ingress", "2027-02-03T03:00:00Z"] == pytest.approx(1e6, rel=0.05)
    assert [path.name for path in folder.iterdir()] == ["history.csv"]


def test_the_table_ranks_tenants_and_owns_up_to_thin_history(forecast):
    lines = forecast().out.splitlines()
    assert [line.split()[:2] for line in lines[2:5]] == [["etl", "egress"], ["etl", "ingress"], ["checkout", "ingress"]]
    assert lines[5].startswith(ODD)
    assert lines[5].endswith("too little history")


def test_one_tenant_gets_a_chart_its_seasons_and_its_growth(forecast, folder):
    (folder / "policy.yaml").write_text(POLICY)
    out = forecast("checkout").out
    assert "█│▓" in out
    assert "above the trend at 14:00" in out
    assert "It outgrows silver around" in out
    assert "etl" not in out


def test_a_tenant_has_the_same_figures_alone_as_among_all(forecast):
    [alone] = forecast("checkout", "--format", "json", "--horizon", "1d").json["forecasts"]
    everyone = forecast("--format", "json", "--horizon", "1d").json["forecasts"]
    assert [series["p95"] for series in everyone if series["principal"] == "checkout"] == [alone["p95"]]
    assert 7 * alone["growth"]["per_day"] == pytest.approx(3e5, rel=0.15)
    assert np.argmax(alone["decomposition"]["daily"]) == 14


def test_a_chart_is_written_as_an_image(forecast, folder):
    assert forecast("checkout", ODD, "--output", "chart.png").err == "Wrote chart.png.\n"
    assert (folder / "chart.png").read_bytes().startswith(b"\x89PNG")


def test_a_backtest_beats_seasonal_naive(forecast):
    ingress, egress = forecast("--backtest", "--format", "json").json["backtest"]
    assert (ingress["tenants"], egress["tenants"]) == (2, 1)
    assert ingress["loss_against_naive"] < 0.8
    assert ingress["coverage"]["p95"] == pytest.approx(0.95, abs=0.05)
    assert "1 of 1" in forecast("checkout", "--backtest").out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["chekout"], "Did you mean checkout?"),
        (["--horizon", "10m"], "from 1h to 28d"),
        (["--horizon", "5w"], "from 1h to 28d"),
        (["--backtest", "--horizon", "27d"], "needs 30 days of history, and there is 28 days"),
        (["--output", "rates.csv"], "must end in .png"),
        (["--output", "missing/chart.svg"], "Cannot write missing/chart.svg"),
    ],
)
def test_bad_usage_gets_one_message(forecast, arguments, message):
    result = forecast(*arguments)
    assert (result.status, result.out) == (2, "")
    assert message in result.err
