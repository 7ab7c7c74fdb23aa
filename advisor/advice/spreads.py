"""How tenants are spread over the brokers, and when a quota's conversion has to follow."""

from dataclasses import replace

import numpy as np

from advisor.advice.guardrails import moved
from advisor.advice.saturation import flagged
from advisor.domain.clock import DAY
from advisor.domain.history import History, Signal
from advisor.domain.quota import DIRECTIONS, Quota, Resource, Spread, allowance
from models.series import Numbers, zeroed

_BUSY = 0.25  # of the tenant's own peak; a trickle lands on one broker and says nothing


def settled_shares(hourly: History) -> dict[str, Quota]:
    """Each tenant's highest share on its busiest broker, over the last day on which it was busy."""
    ingress, egress = (_settled(hourly, direction) for direction in DIRECTIONS)
    return {
        tenant: Quota(*(None if np.isnan(share) else float(share) for share in shares))  # type: ignore[arg-type]
        for tenant, *shares in zip(hourly.tenants, ingress, egress, strict=True)
    }


def live_shares(recent: History, direction: Resource) -> tuple[Numbers, Numbers]:
    """Each tenant's rate and share, as the least of the last few steps, so that a blip moves nothing."""
    usage = recent.usage.get(direction)
    if usage is None or usage.share is None or not recent.steps:
        return np.zeros(len(recent.tenants)), np.zeros(len(recent.tenants))
    return zeroed(usage.mean).min(axis=1), zeroed(usage.share.astype(np.float32)).min(axis=1)


def during_flood(usual: Spread, recent: History, tenant: str, brokers: int) -> Spread:
    """By where the tenant's bytes land now. A newcomer has no settled share, and a flood need not follow one."""

    def factor(direction: Resource) -> float:
        usage = recent.usage.get(direction)
        share = np.nan if usage is None or usage.share is None else float(usage.share[recent.rows[tenant], -1])
        return allowance(brokers, share, usual.spare) if share > 0 else usual[direction]

    return replace(usual, ingress=factor(Resource.INGRESS), egress=factor(Resource.EGRESS))


def narrowed(old: Spread, new: Spread) -> Spread:
    """`old`, with each factor that has fallen by a fifth taken from `new`."""
    ingress, egress = (new[d] if new[d] < old[d] and moved(old[d], new[d]) else old[d] for d in DIRECTIONS)
    return replace(old, ingress=ingress, egress=egress, least=max(old.least, new.least))


def _settled(hourly: History, direction: Resource) -> Numbers:
    usage = hourly.usage.get(direction)
    if usage is None or usage.share is None or not hourly.steps:
        return np.full(len(hourly.tenants), np.nan)
    sent = zeroed(usage.mean)
    counts = (sent > _BUSY * sent.max(axis=1, keepdims=True)) & ~flagged(hourly, Signal.RECOVERING)
    last = hourly.steps - 1 - counts[:, ::-1].argmax(axis=1)
    counts &= np.arange(hourly.steps) > last[:, None] - DAY // hourly.step
    shares: Numbers = np.fmax.reduce(np.where(counts, usage.share, np.nan), axis=1)
    return shares
