"""Journal entries that the channel should hear of. Those that arrive together make one message."""

from collections import Counter
from collections.abc import Sequence
from datetime import datetime

from advisor.domain.clock import MINUTE
from advisor.domain.journal import Entry, Happening
from advisor.domain.proposal import ADVISOR, State
from advisor.reports.phrases import unsigned
from advisor.slack.markup import code, context, plain, prose, sections, when, who
from advisor.store.outbox import Content

HEADLINES: dict[State | Happening, tuple[str, str]] = {
    Happening.EPISODE: (":rotating_light:", "The cluster is full"),
    Happening.EPISODE_OVER: (":large_green_circle:", "The cluster has room again"),
    State.ROLLED_BACK: (":leftwards_arrow_with_hook:", "Rolled back"),
    State.RELEASED: (":leftwards_arrow_with_hook:", "Released"),
    State.NOT_BINDING: (":warning:", "A quota does not bind"),
    Happening.THROTTLES: (":warning:", "A change throttles"),
    Happening.STUCK: (":warning:", "A recovery is stuck"),
    Happening.ADOPTED: (":pencil2:", "A rebuilt cluster was adopted"),
    State.FAILED: (":x:", "A change failed"),
    Happening.NO_HELP: (":warning:", "A change did not help"),
    Happening.DRIFT: (":pencil2:", "Drift"),
    Happening.RIVAL: (":warning:", "Another writer is reverting changes"),
    Happening.PAUSED: (":double_vertical_bar:", "Paused"),
    Happening.RESUMED: (":arrow_forward:", "Resumed"),
    Happening.RECOVERY: (":adhesive_bandage:", "The cluster is recovering"),
    Happening.POLICY_REFUSED: (":warning:", "The new policy is refused"),
}
# The text of these needs no headline.
_WHOLE = (Happening.EPISODE, Happening.EPISODE_OVER, Happening.RIVAL, Happening.RECOVERY, Happening.POLICY_REFUSED)
_MOST_OF_A_KIND = 3
_MOST_LINES = 10
_LATE = 5 * MINUTE


def is_news(entry: Entry) -> bool:
    return entry.kind in HEADLINES


def news(entries: Sequence[Entry], cluster: str, now: datetime) -> Content:
    """Of a flood, such as after an outage, the latest few of each kind are shown and the rest are counted."""
    seen: Counter[State | Happening] = Counter()
    shown: list[Entry] = []
    left_out: Counter[str] = Counter()
    for entry in reversed(entries):
        seen[entry.kind] += 1
        if seen[entry.kind] <= _MOST_OF_A_KIND and len(shown) < _MOST_LINES:
            shown.insert(0, entry)
        else:
            left_out[HEADLINES[entry.kind][1]] += 1
    lines = [_line(entry, now) for entry in shown]
    lines += [f"{headline}: {number:,} more." for headline, number in left_out.items()]
    footer = context(f"On {prose(cluster, 80)}", "`quota-advisor audit` lists them all" if left_out else "")
    last = entries[-1]
    about = f" ({plain(last.tenant, 80)})" if last.tenant else ""
    others = f", and {len(entries) - 1:,} more" if len(entries) > 1 else ""
    return Content(f"{plain(cluster, 80)}: {HEADLINES[last.kind][1]}{about}{others}", [*sections(lines), footer])


def _line(entry: Entry, now: datetime) -> str:
    emoji, headline = HEADLINES[entry.kind]
    late = f" ({when(entry.at)})" if now - entry.at > _LATE else ""
    if entry.kind in _WHOLE:
        return f"{emoji} {prose(entry.text, 500)}{late}"
    about = f": {code(entry.tenant)}" if entry.tenant else ""
    by = "" if entry.actor == ADVISOR or entry.kind is Happening.DRIFT else f" by {who(entry.actor)}"
    proposal = f" (proposal {entry.proposal})" if entry.proposal else ""
    return f"{emoji} *{headline}*{about}{proposal}{by}{late}. {prose(unsigned(entry.text, entry.actor), 500)}".strip()
