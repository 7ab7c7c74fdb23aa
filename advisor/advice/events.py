"""The policy's events: surges that are expected, so they are met ahead of time and nothing is learned from them."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime, timedelta

import numpy as np

from advisor.domain.clock import HOUR
from advisor.domain.history import Floats
from advisor.policy.matching import matches
from advisor.policy.schema import Policy
from models.series import Numbers

_DRAIN_HOURS = 3  # after an event, in which its backlog may still be draining


def event_scales(
    policy: Policy | None,
    tenants: Sequence[str],
    names: Mapping[str, str],
    start: datetime,
    step: timedelta,
    steps: int,
) -> Floats:
    """(tenants, steps): how many times its usual demand each is expected to have. With no event, it takes no memory."""
    events = list(_events(policy, tenants, names, start, step, steps))
    if not events:
        return np.broadcast_to(np.float32(1), (len(tenants), steps))
    scales = np.ones((len(tenants), steps), np.float32)
    for rows, during, scale in events:
        scales[rows, during] = np.maximum(scales[rows, during], scale)
    return scales


def as_on_other_days(rates: Numbers, scales: Floats) -> Numbers:
    """The rates less what events were declared to add. With no event, they are not copied."""
    return rates / scales if scales.max(initial=1) > 1 else rates


def without_events(
    values: Floats, start: datetime, tenants: Sequence[str], names: Mapping[str, str], policy: Policy | None
) -> Floats:
    """The values, which are (tenants, hours), with those unknown that a tenant's events bear on."""
    events = list(_events(policy, tenants, names, start, HOUR, values.shape[1]))
    ordinary = values.copy() if events else values
    for rows, during, _ in events:
        ordinary[rows, during.start : during.stop + _DRAIN_HOURS] = np.nan
    return ordinary


def _events(
    policy: Policy | None,
    tenants: Sequence[str],
    names: Mapping[str, str],
    start: datetime,
    step: timedelta,
    steps: int,
) -> Iterator[tuple[list[int], slice, float]]:
    """The rows, the steps and the scale of each event that touches this time."""
    if policy is None:
        return
    for event in policy.events:
        opens, closes = event.during(policy.timezone)
        first, last = max((opens - start) // step, 0), min(-((start - closes) // step), steps)
        if first < last:
            rows = [row for row, tenant in enumerate(tenants) if matches(event.match, tenant, names.get(tenant))]
            yield rows, slice(first, last), event.scale
