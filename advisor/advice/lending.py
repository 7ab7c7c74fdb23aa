"""Shares a broker's free capacity among the tenants that press against their quotas. Amounts here are per broker.

A tenant may always use its base quota. What is free above all base quotas goes out in three rounds:

1. to services, up to a few times their quota, and to jobs, as far as their deadlines need it;
2. to everyone, as far as each is likely to use it;
3. whatever is left, to those that are throttled, since nothing shows how much they want.

Within a round, the lowest rates rise first, weighted by priority. The same rounds recall loans, when there is less
to share than is being used.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from math import inf

import numpy as np

from advisor.advice.guardrails import A_FIFTH
from advisor.advice.room import Room
from models.fairshare import level_up
from models.thresholds import FIRST_CALL, LOAN_HEADROOM, PRESSING


class Cause(StrEnum):
    """Why a tenant's allowance moves."""

    THROTTLED = "throttled"
    NEAR_QUOTA = "near its quota"
    NEEDED_ELSEWHERE = "needed elsewhere"
    ROOM_AGAIN = "room again"
    UNUSED = "unused"


@dataclass(frozen=True, slots=True)
class Claim:
    base: float  # what it may always use
    limit: float  # what it may use now, with its loan
    use: float  # in the newest reading
    peak: float  # the highest use that it is likely to reach soon
    is_throttled: bool
    weight: float = 1.0
    first: float = 0.0  # up to here, it is served in the first round
    keeps: float = 0.0  # it may keep this much unused, if that could not saturate the broker
    least: float = 0.0  # under this, its producers could lose what they have buffered
    most: float = inf

    @property
    def recallable(self) -> float:
        return max(self.use - max(self.base, self.least), 0)

    def excess(self, move: "Move | None") -> float:
        """What it uses beyond its allowance. A recall shows in the readings only minutes later."""
        return max(self.use - max(move.allowance if move else self.limit, self.base), 0)


@dataclass(frozen=True, slots=True)
class Move:
    allowance: float  # at or under the base, there is no loan
    cause: Cause


def share_room(claims: Sequence[Claim], room: Room, tolerance: float) -> list[Move | None]:
    """None where an allowance can stay. `tolerance` is the part of the margin by which one may be off."""
    base, use, weight, first, most = np.array([(c.base, c.use, c.weight, c.first, c.most) for c in claims]).T
    throttled = np.array([claim.is_throttled for claim in claims])
    most = np.maximum(most if room.is_measured else np.minimum(most, FIRST_CALL * base), base)
    likely = np.clip(np.where(throttled, FIRST_CALL * np.maximum(use, base), use), base, most)

    left, granted = _pool(room, float(np.maximum(use - base, 0).sum())), base.copy()
    left = min(left, float((most - base).sum()))
    for up_to in (np.minimum(first, likely), likely, np.where(throttled, most, 0)):
        more = level_up(granted, np.clip(up_to, granted, granted + left), weight, left) - granted
        left, granted = max(left - float(more.sum()), 0), granted + more
    spare = left + room.reserved + room.margin
    return [
        _move(claim, float(rate), float(highest), spare, tolerance * room.margin)
        for claim, rate, highest in zip(claims, granted, most, strict=True)
    ]


def _pool(room: Room, borrowed: float) -> float:
    """What may be used above the base quotas. Until the broker is saturated, small needs are met from the margin."""
    pool = room.free + borrowed
    return max(pool, min(pool + room.margin, room.margin / 2) if room.is_measured else 0, 0)


def _move(claim: Claim, granted: float, most: float, spare: float, tolerance: float) -> Move | None:
    limit = claim.limit
    if claim.is_throttled or granted < min(claim.use, most) * (1 - 1e-6):
        allowance = max(granted, min(claim.least, claim.use, limit))
        if abs(allowance - limit) < min(A_FIFTH * limit, tolerance) and claim.base < allowance and limit <= most:
            return None
        return None if allowance == limit else Move(allowance, _pressed(allowance > limit))
    wish = max(LOAN_HEADROOM * claim.peak if claim.peak >= PRESSING * claim.base else 0, claim.keeps)
    allowance = max(min(wish, max(claim.use, claim.base) + spare, most), claim.base)
    if claim.peak >= PRESSING * limit and allowance >= (1 + A_FIFTH) * limit:
        return Move(allowance, Cause.NEAR_QUOTA)
    if claim.keeps and allowance >= LOAN_HEADROOM * limit:
        return Move(allowance, Cause.ROOM_AGAIN)
    if allowance < limit and (allowance == claim.base or allowance <= limit / LOAN_HEADROOM or limit > most):
        return Move(allowance, Cause.UNUSED if allowance >= wish else Cause.NEEDED_ELSEWHERE)
    return None


def _pressed(rises: bool) -> Cause:
    return Cause.THROTTLED if rises else Cause.NEEDED_ELSEWHERE
