"""What a reader must know of a plan as a whole: what it could not judge, and what to change so that it can."""

from collections.abc import Iterator

import numpy as np

from advisor.advice.coverage import is_patchy
from advisor.advice.profiles import Survey
from advisor.advice.targets import Decision
from advisor.advice.wording import noun, some_of
from advisor.domain.quota import DIRECTIONS, Quota
from models.series import zeroed

_UNDERSTATED = 1.25  # times the stated capacity


def cluster_notes(found: Survey, doubt: str | None) -> Iterator[str]:
    profiles = found.profiles
    if unknown := [d for d in DIRECTIONS if d in profiles and profiles[d].demand.pressure.capacity is None]:
        yield (
            f"No capacity is known for {' or '.join(unknown)}: the policy gives none, and the history shows no ceiling "
            "and no strain. Tiers are still advised; set cluster.capacity to learn who starves whom."
        )
    for resource, profile in profiles.items():
        pressure = profile.demand.pressure
        if pressure.capacity and not (pressure.capacity.sighting or pressure.signs):
            rate, carried = pressure.capacity.rate, float(np.quantile(zeroed(pressure.total), 0.99))
            if carried > _UNDERSTATED * rate:
                yield (
                    f"The cluster often carried {resource.show(carried)} of {noun(resource)}, far above its stated "
                    f"capacity of {resource.show(rate)}. Check that figure first: blame and caps rest on it."
                )
    if doubt:
        yield f"No cut is advised, because {doubt}."


def tenant_notes(found: Survey, decisions: list[Decision]) -> Iterator[str]:
    """Why some get no advice, or poor advice, with the largest of them named."""
    profiles = found.profiles
    sizes = np.sum([profiles[d].peak for d in DIRECTIONS if d in profiles], axis=0)
    managed = [row for row in np.argsort(-sizes, kind="stable").tolist() if found.rules[row].managed]
    patchy = np.all([is_patchy(profiles[d]) for d in DIRECTIONS if d in profiles], axis=0)
    if unseen := [found.label(row) for row in managed if patchy[row] and not decisions[row].caps]:
        yield (
            f"Many rows are missing for {some_of(unseen)}. A missing row is unknown, not zero, so it supports no cut "
            "and no first quota. If it means that the tenant was idle, give it as 0."
        )
    too_large = [row for row in managed if (tier := decisions[row].tier) and not tier.covers]
    if rows := [row for row in too_large if not found.rules[row].max_tier]:
        needs = [need for row in rows for need in decisions[row].needs.items()]
        largest = Quota.build(lambda r: max((need.peak * need.room for of, need in needs if of is r), default=None))
        names = some_of([found.label(row) for row in rows])
        yield f"No tier gives {names} room to catch up. Add one of at least {largest}."
    if rows := [row for row in too_large if found.rules[row].max_tier and _is_under_its_peak(decisions[row])]:
        yield f"max_tier is below the peak demand of {some_of([found.label(row) for row in rows])}. Raise it."


def _is_under_its_peak(decision: Decision) -> bool:
    return any(need.peak > decision.target.quota.limit(resource) for resource, need in decision.needs.items())
