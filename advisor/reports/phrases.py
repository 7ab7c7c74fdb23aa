"""Words and sums that the page, the digest and the charts share."""

import re
from collections.abc import Iterable

from advisor.advice.wording import total_length
from advisor.domain.clock import EPOCH, MINUTE, WEEK
from advisor.domain.plan import Episode, Plan
from advisor.domain.tenant import printable


def label(plan: Plan, tenant: str) -> str:
    advice = plan.advice.get(tenant)
    return (advice and advice.name) or tenant


def clipped(text: str, most: int) -> str:
    """One printable line of at most this many characters."""
    text = printable(text)
    return text if len(text) <= most else f"{text[: most - 1]}…"


def unsigned(note: str, actor: str) -> str:
    """Without the `Released by ACTOR.` that stands in for a reason. Each format names the actor in its own way."""
    return re.sub(rf"^\w+( \w+)? by {re.escape(actor)}\. ?", "", note)


def format_hours(minutes: float) -> str:
    """Never in days: these are sums of short stretches, and are set against each other."""
    return total_length(minutes) if minutes else "none"


def in_week(plan: Plan, weeks_ago: int) -> list[Episode]:
    end = plan.end - weeks_ago * WEEK
    return [episode for episode in plan.episodes if episode.start < end and episode.end > end - WEEK]


def minutes_full(episodes: Iterable[Episode]) -> float:
    """Time in which both directions were full counts once."""
    minutes, reached = 0.0, EPOCH
    for episode in sorted(episodes, key=lambda episode: episode.start):
        if episode.end > reached:
            minutes += (episode.end - max(episode.start, reached)) / MINUTE
            reached = episode.end
    return minutes
