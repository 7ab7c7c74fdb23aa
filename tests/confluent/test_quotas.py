import json
from contextlib import closing
from dataclasses import replace
from math import inf

import pytest

from advisor.clusters.confluent import ConfluentCluster
from advisor.clusters.confluent.objects import QuotaObject
from advisor.domain.clock import MINUTE, SECOND
from advisor.domain.errors import ClusterError
from advisor.domain.platform import VERY_LARGE_RATE, Health
from advisor.domain.quota import NO_QUOTA, Quota, Resource
from tests.support.confluent import DROP, KEYS, NOW, Call
from tests.support.confluent_openapi import FOLDER, Contract
from tests.support.confluent_quotas import PATH

pytestmark = pytest.mark.confluent

SILVER = Quota(10e6, 30e6)
GOLD = Quota(50e6, 150e6)


def connect(cloud):
    return ConfluentCluster(cloud.policy().cluster, cloud.clock)


@pytest.fixture
def cluster(cloud):
    with closing(connect(cloud)) as cluster:
        yield cluster


@pytest.fixture
def shared(cloud):
    return cloud.quotas.add(["sa-a", "sa-b", "pool-AzXR"], 10e6, 30e6, "tier-silver")


def test_an_untouched_rate_stays_as_someone_else_has_just_set_it(cloud, cluster, shared):
    cloud.quotas.add(["sa-own"], 10e6, 77e6)
    cut = Quota(5e6, 20e6, untouched=(Resource.EGRESS, Resource.REQUEST))
    assert cluster.write(dict.fromkeys(("sa-own", "sa-a", "sa-new"), cut)) == {}
    cloud.clock.sleep(MINUTE)
    assert [cluster.quotas()[name].egress for name in ("sa-own", "sa-a", "sa-new")] == [77e6, 30e6, 20e6]
    assert (
        cluster.write({"sa-a": replace(SILVER, shared_in=cluster.quotas()["sa-b"].shared_in, untouched=cut.untouched)})
        == {}
    )
    cloud.clock.sleep(MINUTE)
    assert cluster.quotas()["sa-a"].shared_in == cluster.quotas()["sa-b"].shared_in


def test_each_member_has_the_whole_rate_and_knows_what_it_shares(cloud, cluster, shared):
    cloud.quotas.add(["<default>"], 2e6, 6e6)
    quotas = cluster.quotas()
    assert quotas == {"sa-a": SILVER, "sa-b": SILVER, "pool-AzXR": SILVER, "<default>": Quota(2e6, 6e6)}
    assert [quota.shared_in for quota in quotas.values()] == [shared, shared, shared, None]


def test_more_than_a_page_of_quotas(cloud, cluster):
    for number in range(1, 251):
        cloud.quotas.add([f"sa-{number}"], number * 1e6, 1e6)
    assert cluster.quotas() == {f"sa-{number}": Quota(number * 1e6, 1e6) for number in range(1, 251)}
    assert len(cloud.calls) == 3
    assert cluster.write({"sa-250": GOLD}) == {}
    assert cloud.quotas.changes == [("PATCH", "cq-00250")]


def test_a_listing_with_no_end_is_an_error(cloud, cluster):
    cloud.fail("GET", 200, times=inf, body={"data": [], "metadata": {"next": "/?page_token=again"}})
    with pytest.raises(ClusterError, match="never end"):
        cluster.quotas()


@pytest.mark.parametrize("tenant", ["sa-new", "pool-AzXR", "<default>"])
def test_a_quota_is_created_changed_and_removed_with_one_call_each(cloud, cluster, tenant):
    for quota in (SILVER, SILVER, Quota(5e6, VERY_LARGE_RATE), NO_QUOTA, NO_QUOTA):
        assert cluster.write({tenant: quota}) == {}
        assert cluster.quotas().get(tenant, NO_QUOTA) == quota
    assert cloud.writes == ["POST", "PATCH", "DELETE"]


def test_only_writes_use_the_write_key(cloud, cluster, shared):
    cluster.write({"sa-a": GOLD})
    cluster.health()
    assert {(call.method, call.key) for call in cloud.calls} == {("GET", "READ"), ("PATCH", "WRITE"), ("POST", "WRITE")}


def test_without_a_write_key_nothing_is_sent(cloud):
    section = cloud.policy().cluster
    section = section.model_copy(update={"confluent": section.confluent.model_copy(update={"write_key": None})})
    assert "write_key" in ConfluentCluster(section, cloud.clock).write({"sa-a": GOLD})["sa-a"]
    assert cloud.calls == []


def test_an_operators_quota_is_adopted_under_its_name(cloud, cluster):
    id = cloud.quotas.add(["sa-a"], 10e6, 30e6, "checkout")
    cluster.write({"sa-a": GOLD})
    assert cloud.quotas.changes == [("PATCH", id)]
    assert cloud.quotas.objects[id]["display_name"] == "checkout"


def test_a_member_leaves_a_shared_quota_and_undo_returns_it(cloud, cluster, shared):
    before = cluster.quotas()["sa-a"]
    assert cluster.write({"sa-a": GOLD, "sa-b": SILVER}) == {}
    assert cluster.quotas() == {"sa-a": GOLD, "sa-b": SILVER, "pool-AzXR": SILVER}
    assert cloud.quotas.members(shared) == ["sa-b", "pool-AzXR"]
    assert cluster.write({"sa-a": before}) == {}
    assert list(cloud.quotas.objects) == [shared]
    assert cloud.quotas.members(shared) == ["sa-b", "pool-AzXR", "sa-a"]


@pytest.mark.parametrize("edit", [{}, {"throughput": {"ingress_byte_rate": "3000000", "egress_byte_rate": "3000000"}}])
def test_undo_keeps_the_rates_when_the_shared_quota_is_gone_or_changed(cloud, cluster, shared, edit):
    before = cluster.quotas()["sa-a"]
    cluster.write({"sa-a": GOLD})
    cloud.quotas.edit(shared, **edit)
    assert cluster.write({"sa-a": before}) == {}
    assert (cluster.quotas()["sa-a"], cluster.quotas()["sa-a"].shared_in) == (SILVER, None)


def test_removing_a_member_leaves_the_others(cluster, shared):
    assert cluster.write({"sa-a": NO_QUOTA}) == {}
    assert cluster.quotas() == {"sa-b": SILVER, "pool-AzXR": SILVER}


@pytest.mark.parametrize("status", [400, 403, 409, 422])
def test_a_member_is_put_back_when_its_own_quota_is_refused(cloud, cluster, shared, status):
    cloud.fail("POST", status, times=inf)
    refused = cluster.write({"sa-a": GOLD})
    assert f"refused to create a quota ({status}" in refused["sa-a"]
    assert sorted(cloud.quotas.members(shared)) == ["pool-AzXR", "sa-a", "sa-b"]
    assert cloud.clock.now() - NOW <= 35 * SECOND


def test_a_refused_undo_restores_the_quota_that_it_deleted(cloud, cluster, shared):
    cloud.quotas.add(["sa-own"], 50e6, 150e6)
    cloud.fail("PATCH", 403, times=inf)
    assert list(cluster.write({"sa-own": replace(SILVER, shared_in=shared)})) == ["sa-own"]
    assert cluster.quotas()["sa-own"] == GOLD


def test_a_member_that_cannot_be_put_back_is_not_called_unchanged(cloud, cluster, shared):
    cloud.fail("POST", 403)
    cloud.fail("PATCH", 403, skip=1)
    with pytest.raises(ClusterError, match=f"sa-a left {shared} and has no quota now"):
        cluster.write({"sa-a": GOLD})


def test_refusals_spare_the_rest_of_a_batch_and_share_one_wait(cloud, cluster):
    bad = {
        "client-id=web": SILVER,
        "sa-half": Quota(5e6),
        "sa-time": Quota(5e6, 5e6, 100),
        **{f"sa-low{number}": Quota(10, 10) for number in range(5)},
    }
    assert cluster.write(bad | {"sa-a": GOLD}).keys() == bad.keys()
    assert cluster.quotas() == {"sa-a": GOLD}
    assert cloud.clock.now() - NOW <= 35 * SECOND


@pytest.mark.faults
@pytest.mark.parametrize("lag", [0, 20])
@pytest.mark.parametrize("applied", [False, True])
@pytest.mark.parametrize(("undo", "method"), [(False, "PATCH"), (False, "POST"), (True, "DELETE"), (True, "PATCH")])
def test_a_new_process_finishes_a_move_that_lost_an_answer(cloud, shared, undo, method, applied, lag):
    if undo:
        connect(cloud).write({"sa-a": GOLD})
        cloud.clock.sleep(MINUTE)
    wanted = replace(SILVER, shared_in=shared) if undo else GOLD
    cloud.quotas.lag = lag * SECOND
    cloud.fail(method, DROP, applied=applied)
    with pytest.raises(ClusterError, match="No answer"):
        connect(cloud).write({"sa-a": wanted})
    assert connect(cloud).write({"sa-a": wanted}) == {}
    assert cloud.quotas.in_force() == {"sa-a": wanted, "sa-b": SILVER, "pool-AzXR": SILVER}
    assert len(cloud.quotas.objects) == (1 if undo else 2)
    assert cloud.writes.count("POST") == 1


@pytest.mark.parametrize("status", [400, 409, 422])
def test_a_create_that_a_stale_listing_hides_is_found(cloud, status):
    cloud.quotas.lag, cloud.quotas.conflict_status = 20 * SECOND, status
    connect(cloud).write({"sa-a": GOLD})
    assert connect(cloud).write({"sa-a": GOLD}) == {}
    assert cloud.writes == ["POST"]


def test_stale_listings_neither_repeat_a_write_nor_undo_one(cloud, cluster, shared):
    cloud.quotas.add(["sa-own"], 50e6, 150e6)
    cloud.quotas.lag = 20 * SECOND
    for quotas in ({"sa-own": replace(SILVER, shared_in=shared)}, {"sa-a": GOLD}, {"sa-a": GOLD}, {"sa-b": GOLD}):
        assert cluster.write(quotas) == {}
    assert cluster.quotas()["sa-a"] == SILVER  # reading back says what Confluent says
    assert cloud.quotas.members(shared) == ["pool-AzXR", "sa-own"]
    assert cloud.writes == ["DELETE", "PATCH", "PATCH", "POST", "PATCH", "POST"]


def test_someone_elses_later_edit_wins_over_what_we_remember(cloud, cluster, shared):
    cluster.write({"sa-a": GOLD})
    cloud.quotas.edit(shared, principals=[{"id": "sa-b"}, {"id": "pool-AzXR"}, {"id": "sa-theirs"}])
    cluster.write({"sa-b": GOLD})
    assert cloud.quotas.members(shared) == ["pool-AzXR", "sa-theirs"]


def test_a_403_for_a_quota_that_was_just_deleted_leads_to_a_new_one(cloud, cluster):
    id = cloud.quotas.add(["sa-a"], 10e6, 30e6)
    cloud.fail("PATCH", 403)
    cloud.fail("GET", lambda: cloud.quotas.edit(id), skip=1)
    assert cluster.write({"sa-a": GOLD}) == {}
    assert cluster.quotas() == {"sa-a": GOLD}


def test_a_create_is_not_repeated_after_a_server_error_but_a_listing_is(cloud, cluster):
    cloud.fail("GET", 503, times=2)
    cloud.fail("POST", 500, applied=True)
    with pytest.raises(ClusterError, match="answered 500"):
        cluster.write({"sa-a": GOLD})
    assert [call.method for call in cloud.calls] == ["GET", "GET", "GET", "POST"]


@pytest.mark.parametrize(
    ("headers", "wait"),
    [
        ([("Retry-After", 12)], 12),
        ([("X-RateLimit-Remaining", 0), ("X-RateLimit-Reset", 7)], 7),
        ([("rateLimit-remaining", "50, 0"), ("rateLimit-reset", "3000, 21")], 21),
        ([("Retry-After", "soon")], 1),
        ([], 1),
    ],
)
def test_a_rate_limit_is_waited_out(cloud, cluster, headers, wait):
    cloud.fail("POST", 429, headers=headers)
    assert cluster.write({"sa-a": GOLD}) == {}
    assert wait * SECOND <= cloud.clock.now() - NOW <= (wait + 1) * SECOND


@pytest.mark.parametrize("headers", [[], [("Retry-After", 0)], [("Retry-After", 86400)]])
def test_waiting_is_bounded(cloud, cluster, headers):
    cloud.fail("GET", 429, times=inf, headers=headers)
    with pytest.raises(ClusterError, match="limiting requests"):
        cluster.quotas()
    assert cloud.clock.now() - NOW <= 70 * SECOND
    assert len(cloud.calls) < 10


def test_a_wrong_secret_is_named_but_not_shown_and_a_rotated_one_is_read(cloud, cluster, monkeypatch):
    monkeypatch.setenv("CONFLUENT_READ_SECRET", "expired-secret")
    with pytest.raises(ClusterError, match=r"401.*Check read_key") as raised:
        cluster.quotas()
    assert "expired-secret" not in str(raised.value)
    monkeypatch.setenv("CONFLUENT_READ_SECRET", KEYS["CONFLUENT_READ_SECRET"])
    assert cluster.quotas() == {}


@pytest.mark.parametrize(
    ("status", "body", "message"),
    [
        (403, None, "has a role that allows this"),
        (403, {"error": {"code": 403, "message": "invalid API key"}}, "must be a Cloud API key"),
        (200, "<html>Sign in</html>", "did not answer as Confluent Cloud does"),
        (200, {"data": [{"id": "cq-1"}], "metadata": {}}, "did not answer as Confluent Cloud does"),
    ],
)
def test_a_failed_listing_is_never_an_empty_one(cloud, cluster, status, body, message):
    cloud.fail("GET", status, body=body)
    with pytest.raises(ClusterError, match=message):
        cluster.quotas()


@pytest.mark.parametrize(
    ("config", "status", "health"),
    [
        ({"kind": "Dedicated", "cku": 4}, {"cku": 4}, Health(capacity=Quota(240e6, 720e6))),
        ({"kind": "Enterprise", "max_ecku": 10}, {}, Health(capacity=Quota(600e6, 1800e6))),
        ({"kind": "Freight", "max_ecku": 10}, {}, Health()),
        (
            {"kind": "Dedicated", "cku": 3},
            {"cku": 1},
            Health(
                trouble="the cluster is being resized from 1 to 3 CKUs", capacity=Quota(60e6, 180e6), lacks_brokers=True
            ),
        ),
    ],
)
def test_capacity_comes_from_ckus(cloud, cluster, config, status, health):
    cloud.config, cloud.status = config, status | {"phase": "PROVISIONED"}
    assert cluster.health() == replace(health, cluster_id=cloud.policy().cluster.confluent.cluster)


@pytest.mark.skipif(not Contract.find(), reason="set CONFLUENT_OPENAPI to a folder with Confluent's OpenAPI documents")
class TestAgainstConfluentsDocuments:
    """With the documents at hand, the stand-in checks every exchange of every test."""

    def test_a_breach_would_be_noticed(self):
        spec = {"throughput": {"ingress_byte_rate": 5}, "principals": []}
        breaches = Contract.find().check(Call("POST", PATH, {"x": "1"}, {"spec": spec}, "WRITE", NOW), 202, {"id": 1})
        for expected in ("unknown parameter x", "5 is not of type 'string'", "'cluster' is a required", "1 is not of"):
            assert any(expected in breach for breach in breaches), expected

    def test_a_recorded_quota_is_understood(self):
        recorded = QuotaObject.parse(json.loads((FOLDER / "responses/quota-created.json").read_text()))
        assert (recorded.rates, len(recorded.members), recorded.updated.year) == (Quota(12288, 12289), 2, 2022)

    def test_a_recorded_cluster_is_understood(self, cloud, cluster):
        cloud.fail("GET", 200, body=(FOLDER / "responses/cluster.json").read_text())
        assert cluster.health() == Health(cluster_id=cloud.policy().cluster.confluent.cluster)
