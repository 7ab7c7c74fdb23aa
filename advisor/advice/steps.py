"""The next write on the way to a wanted raw quota: raise at once, cut in steps.

A broker mutes a client for (rate / quota - 1) times its quota window, and no later write unmutes it. With the
default window of 11 seconds:

| Cut to        | a half | a quarter | a tenth | a fiftieth |
|---------------|--------|-----------|---------|------------|
| Muted for     | 11 s   | 33 s      | 99 s    | 539 s      |

Readings are a minute or two old, so no step relies on one. Each assumes that the tenant sends all that it may.
"""

from dataclasses import dataclass
from datetime import timedelta

from advisor.domain.clock import SECOND
from advisor.domain.platform import BrokerSettings
from advisor.domain.quota import NO_QUOTA, Quota, Resource
from advisor.domain.units import round_up

# All that one broker could serve a tenant with no quota: a link of 25 Gbit/s, or 32 threads.
UNLIMITED = Quota(3.125e9, 3.125e9, 3200)

# Half of the 30 seconds after which a client gives a request up. The rest is for its requests in flight.
_MUTE_SECONDS = 15
_PROPAGATION = 2 * SECOND  # for a write to reach every broker


@dataclass(frozen=True, slots=True)
class Pace:
    depth: float  # one step divides a quota by at most this
    interval: timedelta  # by then the broker's window holds nothing that was sent under the quota before

    @classmethod
    def of(cls, settings: BrokerSettings | None, at_least: timedelta | None = None) -> "Pace":
        window = (settings or BrokerSettings()).longest_window
        return cls(1 + _MUTE_SECONDS / window, max(window * SECOND + _PROPAGATION, at_least or timedelta(0)))

    def time_to_cut(self, live: Quota, wanted: Quota) -> timedelta:
        """From the first step to the last."""
        waits = 0
        while (live := next_step(live, wanted, wanted, NO_QUOTA, self.depth)) != wanted:
            waits += 1
        return waits * self.interval


def next_step(
    live: Quota, wanted: Quota, lowest: Quota, inherited: Quota, depth: float | None, unlimited: Quota = UNLIMITED
) -> Quota:
    """`lowest` is as far down as a cut may go for now. With no `depth`, the platform takes a cut in one write.

    `unlimited` is the most that the tenant can be sending where neither its entry nor `inherited` sets a limit.
    """

    def step(resource: Resource) -> float | None:
        now, goal, floor = (raw.over(inherited).limit(resource) for raw in (live, wanted, lowest))
        if goal >= now:
            return wanted[resource]
        if floor >= now:
            return live[resource]
        sending = min(live.over(inherited).over(unlimited).limit(resource), UNLIMITED.limit(resource))
        if depth and max(goal, floor) < (lower := round_up(sending / depth, figures=3)) < sending:
            return lower
        return (wanted if goal >= floor else lowest)[resource]

    stepped = Quota.build(step)
    return wanted if stepped == wanted else stepped  # `wanted` may name a shared quota to return to
