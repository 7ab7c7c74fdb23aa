"""Keeps per-broker values true to the approved cluster-wide rate as tenants and brokers move."""

from collections.abc import Collection
from dataclasses import replace
from datetime import datetime
from typing import Any

from advisor.advice.guardrails import moved
from advisor.advice.spreads import live_shares, narrowed
from advisor.changes.ledger import Ledger
from advisor.domain.clock import DAY
from advisor.domain.history import History
from advisor.domain.journal import Happening
from advisor.domain.platform import Health
from advisor.domain.proposal import IN_FORCE, STORED, Origin, Proposal, State
from advisor.domain.quota import DIRECTIONS, Spread, allowance
from advisor.domain.units import format_rate
from advisor.planning.standing import InForce
from advisor.policy.schema import Policy
from advisor.store.database import Store
from advisor.store.facts import HEALTH

_TELLING = 0.1  # of its quota: below that, where a tenant's bytes land hurts nobody


def raise_for_skew(store: Store, recent: History, now: datetime) -> None:
    """At once, for tenants whose busiest broker now takes more of their traffic."""
    health = store.facts.get(HEALTH) or Health()
    if health.brokers == 1:
        return
    proposals = [proposal for proposal in _converted(store, IN_FORCE) if proposal.tenant in recent.rows]
    wider: dict[int, dict[str, Any]] = {}
    for direction in DIRECTIONS:
        rates, shares = (values.tolist() for values in live_shares(recent, direction))
        for proposal in proposals:
            row, old = recent.rows[proposal.tenant], proposal.spread[direction]
            if shares[row] and rates[row] >= _TELLING * proposal.target.quota.limit(direction):
                new = allowance(health.brokers, shares[row], proposal.spread.spare)
                if new > old and moved(old, new):
                    wider.setdefault(proposal.id, {})[direction] = new
    if wider:
        with store.transaction():
            for proposal in store.proposals.open(IN_FORCE):
                if proposal.id in wider:
                    _rescale(Ledger(store, now), proposal, replace(proposal.spread, **wider[proposal.id]))


def lower_when_stable(store: Store, policy: Policy, now: datetime) -> None:
    """By the stored shares, each of which is the highest of a whole day."""
    with store.transaction():
        in_force = InForce(store, policy)
        for proposal in _converted(store, STORED):
            if now - (proposal.rescaled_at or proposal.applied_at or now) >= DAY:
                spread = narrowed(proposal.spread, in_force.spread(proposal.tenant, proposal.spread.spare))
                if spread != proposal.spread:
                    _rescale(Ledger(store, now), proposal, spread)


def raise_to_least(ledger: Ledger, health: Health) -> None:
    """At once, when the largest message has grown or the brokers' quota window has shrunk."""
    least = health.least_quota
    for proposal in _converted(ledger.store, IN_FORCE):
        if proposal.spread.least < least:
            spread, quota = replace(proposal.spread, least=least), proposal.target.quota
            if spread.to_raw(quota) != proposal.spread.to_raw(quota):
                why = f"Each broker now allows it at least {format_rate(least)}, or the largest message could not pass."
                ledger.amend(replace(proposal, spread=spread), Happening.RESCALED, why)


def _converted(store: Store, states: Collection[State]) -> list[Proposal]:
    return [p for p in store.proposals.open(states) if p.origin not in (Origin.FOUND, Origin.LOAN)]


def _rescale(ledger: Ledger, proposal: Proposal, spread: Spread) -> None:
    why = f"Each broker now allows {spread.ingress:.0%} of its ingress rate and {spread.egress:.0%} of its egress rate."
    ledger.amend(replace(proposal, spread=spread, rescaled_at=ledger.now), Happening.RESCALED, why)
