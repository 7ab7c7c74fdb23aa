"""No plan breaks its policy, whatever the traffic."""

import math
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic_core import to_json

from advisor.domain.clock import MINUTE
from advisor.domain.history import History, Usage
from advisor.domain.plan import Standing
from advisor.domain.quota import DIRECTIONS, LEAST_RATE, NO_QUOTA, RESOURCES, Quota, Resource
from advisor.domain.units import MB
from advisor.reports.explain import explain_lines
from advisor.reports.plan import plan_json, tell
from models.fairshare import fair_share
from models.replay import Workload, replay
from tests.support.scenes import MONDAY, TIERS, plan, policy

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

NAMES = tuple("abcde")
SHAPES = ("service", "job", "spiky", "idle", "unknown", "sparse", "throttled", "new")
CONFLUENT = {
    "kind": "confluent-cloud",
    "confluent": {"environment": "e", "cluster": "c", "read_key": {"key": {"env": "K"}, "secret": {"env": "S"}}},
}


def series(shape, hours, random):
    size = 10 ** random.uniform(4, 8.3)
    service = size * (0.6 + 0.4 * np.sin(hours * np.pi / 12)) * random.uniform(0.9, 1.1, len(hours))
    return {
        "service": service,
        "job": 3 * size * ((hours + random.uniform(0, 24)) % 24 < 2),
        "spiky": size * random.pareto(1.5, len(hours)) / 10,
        "idle": 0 * hours,
        "unknown": np.nan * hours,
        "sparse": np.where(random.random(len(hours)) < 0.8, np.nan, service),
        "throttled": np.minimum(service, 0.7 * size),
        "new": np.where(hours > hours[-1] - 30, service, np.nan),
    }[shape].astype(np.float32)


@st.composite
def histories(draw):
    minutes = draw(st.sampled_from([30, 60, 45, 360]))
    steps = max(draw(st.sampled_from([9 * 24, 16 * 24, 30, 1, 0])) * 60 // minutes, 1)
    hours, random = np.arange(steps) * minutes / 60, np.random.default_rng(draw(st.integers(0, 999)))
    shapes = draw(st.lists(st.sampled_from(SHAPES), min_size=1, max_size=len(NAMES)))
    usage = {}
    for resource in (draw(st.sampled_from(DIRECTIONS)), *draw(st.sets(st.sampled_from(RESOURCES)))):
        rates = np.array([series(shape, hours, random) for shape in shapes]) / (
            MB if resource is Resource.REQUEST else 1
        )
        held = np.array([shape == "throttled" for shape in shapes])[:, None] & (rates == rates.max(axis=1)[:, None])
        usage[resource] = Usage.of(rates, held)
    history = History(MONDAY + 7 * MINUTE, minutes * MINUTE, steps, NAMES[: len(shapes)], usage)
    if draw(st.booleans()):
        load = np.clip(history.total(next(reversed(usage))) / draw(st.sampled_from([100, 100 * MB])), 0, 1)
        history = replace(history, signals={"load": load, "recovering": (random.random(steps) < 0.02) * np.float32(1)})
    return history


@st.composite
def policies(draw):
    rules = []
    for name in NAMES:
        low, high = sorted(draw(st.lists(st.integers(0, len(TIERS) - 1), min_size=2, max_size=2)))
        optional = {
            "managed": st.booleans(),
            "min_tier": st.just(list(TIERS)[low]),
            "max_tier": st.just(list(TIERS)[high]),
            "priority": st.sampled_from(["low", "critical"]),
        }
        kind = draw(st.sampled_from([{}, {}, {"class": "service"}, {"class": "batch"}, {"finish_by": "06:00"}]))
        rules.append({"match": name, **kind, **draw(st.fixed_dictionaries({}, optional=optional))})
    return policy(
        draw(st.booleans()),
        draw(st.sampled_from([{}, {"windows": False}, CONFLUENT])),
        tenants=rules,
        tiers={**TIERS, "t4": {**TIERS["t4"], "request_percentage": 50}},
        headroom=draw(st.sampled_from([1, 2, 5])),
        timezone=draw(st.sampled_from(["UTC", "Asia/Kathmandu"])),
    )


quotas = st.dictionaries(
    st.sampled_from(NAMES), st.sampled_from([Quota(3 * MB), Quota(8 * MB, 24 * MB), Quota(99 * MB, MB, 20)])
)


@given(histories(), policies(), quotas)
def test_no_plan_breaks_its_policy(history, rules, in_force):
    made = plan(history, rules, Standing({"<default>": NO_QUOTA, **in_force}))
    assert tuple(made.advice) == history.tenants
    for tenant, advice in made.advice.items():
        target, rule, current = advice.target, rules.rule_for(tenant), in_force.get(tenant, NO_QUOTA)
        assert rule.managed or not target.sets
        assert all(target.quota[resource] == current[resource] for resource in target.keep)
        assert set(target.sets) <= set(history.usage)
        assert rules.cluster.allows_windows or not target.windows
        assert rules.cluster.platform.limits_requests or Resource.REQUEST in target.keep
        assert not (advice.no_cut and target.quota.is_below(current) and len(history.usage) == 1)
        assert bool(advice.replay and advice.risk) == bool(target.sets)
        if target.tier:
            assert all(target.quota[resource] == rules.ladder[target.tier][resource] for resource in target.sets)
        for quota in (target.quota, *(window.quota for window in target.windows)):
            assert not quota.is_below(target.quota)
            for direction in set(target.sets) & set(DIRECTIONS):
                least = rules.ladder[rule.min_tier][direction] if rule.min_tier else LEAST_RATE
                most = rules.ladder[rule.max_tier][direction] if rule.max_tier else math.inf
                assert least <= quota[direction] <= most
        assert " nan" not in " ".join(explain_lines(advice, made.findings))
    assert all(tell(finding, made) for finding in made.findings)
    assert b"NaN" not in to_json(made) + to_json(plan_json(made))


amounts = st.lists(st.floats(0, 100), min_size=1, max_size=6).map(np.array)


@given(amounts, st.floats(0, 300))
def test_fair_shares_use_what_is_free_and_no_more(wanted, free):
    weight = 1.0 + np.arange(len(wanted))
    shares = fair_share(np.array([free]), wanted[:, None], weight[:, None])[:, 0]
    assert shares.sum() == pytest.approx(min(free, wanted.sum()), abs=1e-6)
    assert (shares <= wanted).all()
    levels = (shares / weight)[shares < wanted - 1e-6]
    assert levels == pytest.approx([(shares / weight).max()] * len(levels), abs=1e-6)


@given(amounts, st.floats(5, 100), st.floats(5, 100))
def test_a_replay_loses_nothing_and_keeps_its_limits(burst, quota, capacity):
    demand = np.zeros((2, 400), np.float32)
    demand[:, : len(burst)] = burst
    outcome = replay(Workload(demand, 300, {0: 100, 1: 100}), np.array([quota, np.inf]), {}, capacity)
    assert outcome.total.sum() == pytest.approx(demand.sum(), rel=1e-3, abs=1e-3)
    assert outcome.total.max() <= min(capacity, quota + 100) * 1.001
