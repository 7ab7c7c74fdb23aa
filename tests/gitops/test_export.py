from datetime import UTC, datetime
from pathlib import Path

import pytest
import yaml

from advisor.changes.decisions import approve
from advisor.changes.drafting import draft
from advisor.changes.ledger import Ledger
from advisor.clusters.workloads import Timeline
from advisor.domain.clock import DAY, HOUR
from advisor.domain.plan import Advice, Plan, Role
from advisor.domain.platform import BrokerSettings, Health
from advisor.domain.proposal import Origin
from advisor.domain.quota import Quota, Resource
from advisor.domain.target import Target
from advisor.domain.window import Span, Window
from advisor.planning.standing import InForce
from advisor.policy.loading import load_policy
from advisor.reports.gitops import patch_for
from advisor.store.facts import HEALTH
from tests.support.commands import cli
from tests.support.gitops import GOLD, SILVER, prose

NOW = datetime(2027, 3, 1, tzinfo=UTC)
BYTES_ONLY = (Resource.REQUEST,)
POLICY = """
cluster:
  name: prod
  kind: kafka
  bootstrap: 127.0.0.1:9
  patch_format: strimzi
  capacity: {ingress: 100 MB/s}
mode: approve
tiers:
  silver: {ingress: 10 MB/s, egress: 30 MB/s}
  gold: {ingress: 50 MB/s, egress: 150 MB/s}
tenants:
  - {match: mirror, managed: false}
"""


@pytest.fixture
def policy(folder):
    (folder / "policy.yaml").write_text(POLICY)
    return load_policy(folder / "policy.yaml")


def save_plan(store, policy, *targets, default=None, **fields):
    advice = {
        target.tenant: Advice(target, Role.SERVICE, f"Because of {target.tenant}.", **fields) for target in targets
    }
    default = default and Advice(Target("<default>", default, keep=BYTES_ONLY), Role.SERVICE, "For newcomers.")
    store.plans.save(Plan(NOW, NOW, NOW, policy.fingerprint, advice=advice, default=default))


def propose(store, policy, target):
    proposal = draft(policy, InForce(store, policy), target, None, Origin.PLAN, "It has grown.", NOW)
    return Ledger(store, NOW).file(proposal)


def rates(text):
    documents = list(yaml.safe_load_all(text))
    return {d["metadata"]["name"]: tuple(d["spec"].get("kafka", d["spec"])["quotas"].values()) for d in documents}


def test_targets_come_in_order_for_each_broker_with_their_reasons(store, policy):
    store.facts.set(HEALTH, Health(brokers=3))
    store.quotas.save_shares({"even": Quota(1 / 3, 1 / 3), "job": Quota(0.4, 0.4)})
    targets = [Target(tenant, SILVER, "silver", keep=BYTES_ONLY) for tenant in ("skewed", "even")]
    save_plan(store, policy, *targets, Target("job", GOLD, keep=(Resource.EGRESS, Resource.REQUEST)))
    text = cli("export").out
    # A tier has room to lose one broker of the three. A cap has none.
    assert list(rates(text).items()) == [("even", (5e6, 15e6)), ("job", (20e6,)), ("skewed", (10e6, 30e6))]
    assert "# silver (10 MB/s in, 30 MB/s out). Because of even.\napiVersion" in text
    assert cli("export", "--format", "script").out.count("--add-config producer_byte_rate=20000000\n") == 1


def test_nothing_reaches_an_unmanaged_tenant_even_through_the_default(store, policy):
    store.facts.set(HEALTH, Health(settings=BrokerSettings()))
    unadvised = Target("new", GOLD, keep=tuple(Resource))
    save_plan(store, policy, Target("mirror", SILVER), unadvised, Target("web", GOLD, keep=BYTES_ONLY), default=SILVER)
    text = cli("export").out
    assert list(rates(text)) == ["web"]
    assert "Left out: <default>. It would change the quota of mirror, which is not managed." in text
    assert "Left out: new. Because of new." in text
    store.quotas.see("mirror", GOLD)
    assert rates(cli("export").out)["prod"] == ("kafka", 10e6, 30e6)


def test_a_default_is_held_back_for_unmanaged_tenants_that_have_not_been_seen_yet(folder, store):
    (folder / "policy.yaml").write_text(POLICY.replace("match: mirror", 'match: "u-*"'))
    save_plan(store, load_policy(folder / "policy.yaml"), default=SILVER)
    text = cli("export").out
    assert (rates(text), "It would reach whoever matches u-*" in text) == ({}, True)


def test_the_default_comes_last_and_only_if_it_throttles_nobody(store, policy):
    store.facts.set(HEALTH, Health(settings=BrokerSettings()))
    store.quotas.see("mirror", GOLD)
    web, etl = Target("web", GOLD, keep=BYTES_ONLY), Target("etl", Quota(), keep=tuple(Resource))
    save_plan(store, policy, web, default=SILVER, peak=Quota(20e6, 0))
    assert list(rates(cli("export").out)) == ["web", "prod"]
    save_plan(store, policy, web, etl, default=SILVER, peak=Quota(20e6, 0))
    text = cli("export").out
    assert (list(rates(text)), "Left out: <default>. It would throttle etl." in text) == (["web"], True)


def test_a_first_default_does_not_switch_off_the_quotas_of_client_ids(store, policy):
    store.quotas.see("mirror", GOLD)
    store.quotas.see("client-id=web", GOLD)
    save_plan(store, policy, default=SILVER)
    text = cli("export").out
    assert (rates(text), "would switch off the quota of client-id=web" in text) == ({}, True)


@pytest.mark.parametrize("arguments", [[], ["--approved"]])
@pytest.mark.parametrize(
    ("health", "reason"),
    [
        (None, "settings are not known"),
        (Health(), "settings are not known"),
        (Health(settings=BrokerSettings(quota_plugin="a.Plugin")), "use the plugin a.Plugin"),
        (Health(settings=BrokerSettings()), None),
    ],
)
def test_strimzis_default_ships_only_where_it_can_replace_no_plugin(store, policy, arguments, health, reason):
    if health:
        store.facts.set(HEALTH, health)
    store.quotas.see("mirror", GOLD)
    web = Target("web", GOLD, keep=BYTES_ONLY)
    save_plan(store, policy, web, default=SILVER)
    for target in (web, Target("<default>", SILVER, keep=BYTES_ONLY)):
        approve(store, propose(store, policy, target).id, "ana", NOW)
    result = cli("export", *arguments)
    assert list(rates(result.out)) == (["web"] if reason else ["web", "prod"])
    if reason:
        assert reason in prose(result.out)
        assert reason in result.err
    assert ("may bind nobody" in prose(result.out)) == ("a.Plugin" in (reason or ""))


def test_a_deep_cut_carries_a_caution(store, policy):
    save_plan(store, policy, Target("etl", SILVER), peak=Quota(90e6, 0))
    assert "can mute clients" in prose(cli("export").out)


def test_only_approved_proposals_ship_and_with_the_spread_that_was_approved(store, policy):
    store.facts.set(HEALTH, Health(brokers=3))
    store.quotas.save_shares({"etl": Quota(0.5, 0.5)})
    night = Window(Span(60, 300), GOLD)
    etl = propose(store, policy, Target("etl", SILVER, windows=(night,), keep=BYTES_ONLY))
    web = propose(store, policy, Target("web", GOLD, keep=BYTES_ONLY))
    assert "There is nothing to change." in cli("export", "--approved").out
    approve(store, etl.id, "ana", NOW)
    store.quotas.save_shares({})
    text = cli("export", "--approved").out
    assert rates(text) == {"etl": (5e6, 15e6)}
    assert "Proposal 1, approved by ana" in text
    assert "cannot ship in a patch, so it does not get 50 MB/s in, 150 MB/s out from 01:00 to 05:00" in prose(text)
    assert text == cli("export", etl.id).out == patch_for(store, policy, [etl])
    refused = cli("export", web.id)
    assert (refused.status, refused.err) == (2, "Proposal 2 is pending. Only an approved one can ship.\n")


def test_what_a_format_cannot_hold_is_said_on_standard_error(store, policy):
    save_plan(store, policy, Target("client-id=web", SILVER))
    assert cli("export").err == "Left out: client-id=web. Strimzi has no quotas for client ids.\n"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--format", "terraform"], "Use strimzi or script"),
        (["--approved", "--history", "usage.csv"], "Give only one of"),
        (["7"], "There is no proposal 7"),
    ],
)
def test_bad_usage(store, policy, arguments, message):
    result = cli("export", *arguments)
    assert (result.status, result.out, message in result.err) == (2, "", True)


def test_from_a_file_a_job_is_planned_without_windows(folder, policy):
    timeline = Timeline(NOW, 14 * DAY, HOUR / 4)
    workloads = [timeline.service("web", 20e6), timeline.job("etl", 95e6, 2, 2 * HOUR)]
    rows = [
        f"{(NOW + step * timeline.step).isoformat()},{w.tenant},{w.ingress[step]:.0f}"
        for step in range(timeline.steps)
        for w in workloads
    ]
    (folder / "usage.csv").write_text("\n".join(["timestamp,principal,ingress", *rows]))
    (folder / "git.yaml").write_text(POLICY.replace("  kind: kafka", "  kind: kafka\n  writer: git"))
    targets = cli("plan", "--history", "usage.csv", "--policy", "git.yaml", "--format", "json").json["targets"]
    text = cli("export", "--history", "usage.csv").out
    assert rates(text) == {target["principal"]: (round(target["ingress"]),) for target in targets}
    assert "planned without them" in prose(text)
    assert not (folder / "quota-advisor.db").exists()


@pytest.mark.parametrize(("name", "start"), [("confluent-cloud", "Merge these resources"), ("strimzi", "These are")])
def test_the_ready_policies_choose_their_format(store, name, start):
    policy = load_policy(Path(__file__).parents[2] / "policies" / f"{name}.yaml")
    assert patch_for(store, policy, []).split("\n")[1].startswith(f"# {start}")
