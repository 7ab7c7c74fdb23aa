"""`plan`, `explain` and `replay`, as a user runs them."""

import json
import re

import pytest

from advisor.domain.clock import MINUTE
from advisor.domain.quota import DIRECTIONS
from tests.support.commands import cli
from tests.support.scenes import SERVICES, TIERS, Scene

POLICY = {
    "cluster": {"name": "test", "capacity": {"ingress": "100 MB/s", "egress": "300 MB/s"}},
    "tiers": TIERS,
    "tenants": [{"match": "etl", "finish_by": "06:00"}],
}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("planner")
    history = Scene().job("etl", 200).history().resampled(10 * MINUTE)
    lines = ["timestamp,principal,ingress,egress"]
    for step in range(history.steps):
        for row, tenant in enumerate(history.tenants):
            ingress, egress = (history.usage[direction].mean[row, step] for direction in DIRECTIONS)
            lines.append(f"{history.time(step).isoformat()},{tenant},{ingress:.0f},{egress:.0f}")
    (folder / "history.csv").write_text("\n".join(lines))
    (folder / "policy.yaml").write_text(json.dumps(POLICY))
    return lambda *words: cli(*words, "--history", folder / "history.csv", "--policy", folder / "policy.yaml")


def test_plan_leads_with_who_starves_whom_and_the_cure(run, folder):
    first = run("plan").out.splitlines()[0]
    assert re.fullmatch(
        r"etl fills ingress from 02:\d0 to 04:\d0 on 14 of 14 nights\. "
        r"\w+ and 5 others fall up to \d+ minutes behind\. "
        r"Cap it at \d+ MB/s, and \d+ MB/s from 01:\d0 to .*: replayed on the last 14 days, starved minutes go from "
        r"[\d,]+ to 0, and the job ends at 05:\d0, not 04:\d0 \(due 06:00\)\.",
        first,
    )
    assert not list(folder.iterdir())


def test_plan_as_json(run):
    plan = run("plan", "--format", "json").json
    finding = plan["findings"][0]
    assert (finding["kind"], finding["principal"], finding["direction"]) == ("noisy_tenant", "etl", "ingress")
    assert set(finding["victims"]) == set(SERVICES)
    targets = {target["principal"]: target for target in plan["targets"]}
    assert set(targets) == {*SERVICES, "etl"}
    assert [targets["mail"][key] for key in ("tier", "ingress", "egress", "windows")] == ["t16", 16e6, 48e6, []]
    window = targets["etl"]["windows"][0]
    assert targets["etl"]["tier"] is None
    assert window["ingress"] > targets["etl"]["ingress"]
    assert window["egress"] == targets["etl"]["egress"] == 6e6
    assert "days" not in window


def test_explain_goes_from_history_to_tier(run):
    lines = run("explain", "mail").out.splitlines()
    assert lines[0] == "mail: t16 (16 MB/s in, 48 MB/s out)"
    headings = [line for line in lines if line.isalpha()]
    assert headings == ["Quota", "History", "Demand", "Forecast", "Tier", "Findings", "Replay", "Risk"]
    assert "  The smallest tier that covers that is t16." in lines


def test_explain_suggests_a_tenant(run):
    result = run("explain", "chekout")
    assert (result.status, result.err) == (2, "There is no tenant chekout in the history. Did you mean checkout?\n")


def test_replay_gives_the_time_that_a_cap_takes(run):
    (etl,) = run("replay", "--set", "etl=40MB/s", "--format", "json").json["tenants"]
    assert etl["run_minutes_after"] == pytest.approx(200 / 40 * 60, rel=0.1)
    assert etl["starved_before"] > 0 == etl["starved_after"]


def test_replay_on_a_larger_cluster(run):
    result = run("replay", "--capacity", "ingress=400MB/s", "--format", "json").json
    assert result["starved_before"] > 0 == result["starved_after"]
    assert result["cluster"]["ingress"]["peak_after"] > 1.2 * result["cluster"]["ingress"]["peak_before"]


def test_a_tier_that_is_too_small_starves_its_own_tenant(run):
    out = run("replay", "--set", "checkout=t8").out
    assert re.search(r"checkout +t8 \(8 MB/s in, 24 MB/s out\) +it is throttled for 1 day on its worst day", out)


def test_a_saved_plan_replays_like_the_current_one(run, folder):
    (folder / "plan.json").write_text(run("plan", "--format", "json").out)
    assert run("replay", "--plan", "plan.json").out == run("replay").out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("--set", "etl"), "write TENANT=QUOTA"),
        (("--set", "etl=40"), "40 needs a unit"),
        (("--set", "etl=0MB/s"), "must be above zero"),
        (("--set", "etl=gold"), "there is no tier gold"),
        (("--set", "etl=sideways:4MB/s"), "sideways is not one of"),
        (("--set", "elt=4MB/s"), "There is no tenant elt"),
        (("--capacity", "unlimited"), "needs a rate"),
        (("--plan", "missing.json"), "Cannot read the plan"),
        (("--plan", __file__), "is not what `plan --format json` prints"),
    ],
)
def test_replay_refuses_what_it_cannot_read(run, arguments, message):
    result = run("replay", *arguments)
    assert result.status == 2
    assert message in result.err
