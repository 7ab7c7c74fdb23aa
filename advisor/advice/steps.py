"""The next write on the way to a wanted raw quota: raise at once, cut in steps.

A broker mutes a client for (rate / quota - 1) * 10 seconds, and no later write unmutes it:

| Cut to        | a half | a quarter | a tenth | a fiftieth |
|---------------|--------|-----------|---------|------------|
| Muted for     | 10 s   | 30 s      | 90 s    | 490 s      |
"""

from math import ceil

from advisor.domain.quota import Quota, Resource

# With no reading, assume all that one broker could serve a tenant: a 10 Gbit/s link, or 32 threads.
_AT_MOST = Quota(1.25e9, 1.25e9, 3200)


def next_step(live: Quota, wanted: Quota, lowest: Quota, inherited: Quota, reading: Quota | None) -> Quota:
    """`lowest` is as far down as a cut may go for now. With no `reading`, the platform takes a cut in one write."""

    def step(resource: Resource) -> float | None:
        now, goal, floor = (raw.over(inherited).limit(resource) for raw in (live, wanted, lowest))
        if goal >= now:
            return wanted[resource]
        if floor >= now:
            return live[resource]
        half = min(now, reading.over(_AT_MOST).limit(resource)) / 2 if reading else 0
        if half > max(goal, floor):
            return float(ceil(half))
        return (wanted if goal >= floor else lowest)[resource]

    stepped = Quota.build(step)
    return wanted if stepped == wanted else stepped  # `wanted` may name a shared quota to return to


def only_raised(live: Quota, wanted: Quota, inherited: Quota) -> Quota:
    return next_step(live, wanted, live, inherited, None)
