"""Chooses a service's tier: the smallest with room to catch up, raised at once and lowered reluctantly."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from datetime import timedelta
from typing import NamedTuple

from advisor.advice.wording import noun
from advisor.domain.quota import Quota, Resource
from advisor.domain.units import format_duration
from advisor.policy.schema import Policy
from advisor.policy.tenants import TenantRule

LOWER_AFTER = timedelta(days=31)  # since the last change
LOWER_ROOM = 1.25  # times the need, which a lower tier must cover
RAISE_SLACK = 0.9  # of the need: a new record by a few percent is noise


class Need(NamedTuple):
    peak: float
    room: float  # times the peak


@dataclass(frozen=True, slots=True)
class TierChoice:
    name: str
    covers: bool  # False: it is the largest allowed, and still too small
    reasons: tuple[str, ...]


def choose_tier(
    needs: Mapping[Resource, Need],
    policy: Policy,
    rule: TenantRule,
    held: str | None = None,
    held_for: timedelta | None = None,
) -> TierChoice:
    """`held` is the tier in force, and `held_for` is the time since we set it."""
    names, allowed = list(policy.ladder), policy.tiers_for(rule)

    def covers(name: str, margin: float) -> bool:
        tier = policy.ladder[name]
        return all(max(margin * room, 1) * peak <= tier.limit(resource) for resource, (peak, room) in needs.items())

    def smallest(among: list[str], margin: float = 1.0) -> str | None:
        return next((name for name in among if covers(name, margin)), None)

    amounts = (
        f"{r.show(room * peak)} of {noun(r)} ({room:g} times its peak)" for r, (peak, room) in needs.items() if peak
    )
    wanted, unused = " and ".join(amounts), " or ".join(map(noun, needs))
    reasons = [f"With room to catch up, it needs {wanted}." if wanted else f"It needs no {unused}."]
    best, choice = smallest(names), smallest(allowed)
    reasons.append(f"The smallest tier that covers that is {best}." if best else "No tier covers that.")
    if choice is None and rule.max_tier:
        reasons.append(f"max_tier holds it to {rule.max_tier}.")
    elif choice != best:
        reasons.append(f"min_tier lifts it to {choice}.")

    if held in allowed and held != choice and covers(held, RAISE_SLACK):
        lower = smallest(allowed[: allowed.index(held)], LOWER_ROOM)
        if choice is None or allowed.index(choice) > allowed.index(held):
            choice, why = held, f"It stays in {held}, which is short by less than {1 - RAISE_SLACK:.0%}."
        elif held_for is not None and held_for < LOWER_AFTER:
            choice, why = held, f"It stays in {held} until {format_duration(LOWER_AFTER)} after its last change."
        else:
            choice = lower or held
            why = f"A move down from {held} must leave {LOWER_ROOM - 1:.0%} to spare, so it gets {choice}."
        reasons.append(why)
    return TierChoice(choice or allowed[-1], choice is not None, tuple(reasons))


def tier_of(quota: Quota, resources: Collection[Resource], policy: Policy) -> str | None:
    """The tier that this quota amounts to, in these resources."""
    alike = (name for name, tier in policy.ladder.items() if all(tier[r] == quota[r] for r in resources))
    return next(alike, None)
