"""What the page says in words: its headline, its main figures, and each finding with what to do about it."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from advisor.advice.growth import describe_weeks_left
from advisor.advice.wording import date, some_of
from advisor.domain.clock import WEEK
from advisor.domain.plan import Advice, Finding, FindingKind, Plan, Standing
from advisor.domain.quota import DIRECTIONS, Resource
from advisor.domain.target import Target
from advisor.domain.units import count, format_rate
from advisor.policy.schema import Policy
from advisor.reports.phrases import clipped, format_hours, in_week, label, minutes_full
from advisor.reports.plan import tell

KINDS = {  # the name and the tone of each
    FindingKind.NOISY_TENANT: ("Starves others", "bad"),
    FindingKind.UNDERSIZED: ("Cluster too small", "bad"),
    FindingKind.THROTTLED: ("Throttled", "warning"),
    FindingKind.STORM: ("Connection storm", "warning"),
    FindingKind.DRIFT: ("Changed by someone else", "warning"),
    FindingKind.OUTGROWING: ("Outgrowing its tier", "notice"),
    FindingKind.OVERSIZED: ("Quota too loose", "notice"),
    FindingKind.IDLE: ("Idle", "plain"),
}

_MOST_CARDS = 6
_MOST_OF_A_KIND = 3
_LONGEST_IN_HEADLINE = 40


@dataclass(frozen=True, slots=True)
class Figure:
    label: str
    value: str
    note: str = ""
    was: str | None = None


@dataclass(frozen=True, slots=True)
class Card:
    finding: Finding
    kind: str
    tone: str
    action: str  # empty where the finding needs no more said
    effect: str
    is_done: bool


@dataclass(frozen=True)
class Story:
    policy: Policy
    plan: Plan
    standing: Standing
    knows_quotas: bool  # files do not say which are in force, whether read or imported

    @property
    def has_traffic(self) -> bool:
        return any(advice.mean[d] is not None for advice in self.plan.advice.values() for d in DIRECTIONS)

    @property
    def headline(self) -> str:
        plan = self.plan
        noisy = self._of(FindingKind.NOISY_TENANT)
        if active := [finding for finding in noisy if not self._is_dealt_with(finding)]:
            who, verb = self._who(active), "is" if len({finding.principal for finding in active}) == 1 else "are"
            victims = {victim for finding in active for victim in finding.victims}
            return f"{who} {verb} " + (
                f"starving {count(len(victims), 'tenant')}" if victims else "filling the cluster"
            )
        if short := self._of(FindingKind.UNDERSIZED):
            resources = " and ".join(dict.fromkeys(str(finding.direction) for finding in short))
            is_coming = all(finding.expected for finding in short)
            return f"The cluster is too small for its {resources}{' during a coming event' * is_coming}"
        if noisy:
            return f"{self._who(noisy)} filled the cluster, until a cap stopped it"
        if held := [finding for finding in self._of(FindingKind.THROTTLED) if not self._is_dealt_with(finding)]:
            return f"Too tight a quota holds back {self._who(held)}"
        if not self.has_traffic:
            return "There is no traffic to report on yet"
        if not plan.capacity:
            return f"Quotas for {count(len(plan.advice), 'tenant')}, on a cluster of unknown capacity"
        return "Nobody is starving anybody"

    def figures(self, totals: Mapping[Resource, NDArray[np.floating]]) -> Iterator[Figure]:
        plan, replay = self.plan, self.plan.replay
        if plan.episodes:
            full = format_hours(minutes_full(plan.episodes))
            yield Figure("Cluster full", full, f"in {count(len(plan.episodes), 'episode')}")
        if replay and (replay.starved_before or replay.starved_after):
            was, becomes = f"{replay.starved_before:,.0f}", f"{replay.starved_after:,.0f}"
            yield Figure("Starved minutes", becomes, "now, and under the plan", was)
        elif plan.episodes and plan.end - plan.start >= 2 * WEEK:
            was, becomes = (format_hours(minutes_full(in_week(plan, weeks_ago))) for weeks_ago in (1, 0))
            yield Figure("Full in the last week", becomes, "against the week before", was)
        peaks = {direction: float(np.nanmax(total)) for direction, total in totals.items()}
        shares = {d: peaks[d] / plan.capacity[d].rate for d in peaks if d in plan.capacity}
        for direction in [max(shares, key=shares.__getitem__)] if shares and plan.episodes else peaks:
            yield self._peak(direction, peaks[direction])
        changes = sum(map(self.would_change, plan.advice.values()))
        yield Figure(
            "Quotas to change" if self.knows_quotas else "Quotas advised",
            f"{changes:,}",
            f"among {count(len(plan.advice), 'tenant')}",
        )

    def cards(self) -> tuple[list[Card], dict[str, list[Finding]]]:
        """The most important findings of each kind, and by kind the rest."""
        shown: list[Card] = []
        rest: dict[str, list[Finding]] = defaultdict(list)
        for finding in self.plan.findings:
            if len(shown) < _MOST_CARDS and sum(c.finding.kind is finding.kind for c in shown) < _MOST_OF_A_KIND:
                shown.append(self._card(finding))
            else:
                rest[KINDS[finding.kind][0]].append(finding)
        return shown, rest

    def in_force(self, advice: Advice) -> Target:
        tenant = advice.target.tenant
        return self.standing.targets.get(tenant) or Target(tenant, self.standing.quotas.get(tenant, advice.current))

    def would_change(self, advice: Advice) -> bool:
        """Rates that read the same are the same: a broker's own are rounded."""
        target, now = advice.target, self.in_force(advice)
        moves = any(
            resource.show(target.quota[resource]) != resource.show(now.quota[resource]) for resource in target.sets
        )
        return moves or bool(target.sets and target.windows != now.windows)

    def _card(self, finding: Finding) -> Card:
        kind, tone = KINDS[finding.kind]
        if finding.principal and self._is_dealt_with(finding):
            since = date(self.standing.changed[finding.principal], self.policy.timezone)
            action = f"It now has {self.standing.targets[finding.principal]}."
            kind = "Starved others" if finding.kind is FindingKind.NOISY_TENANT else kind
            return Card(finding, kind, "good", action, f"In force since {since}.", True)
        action, _, effect = tell(finding, self.plan).removeprefix(finding.summary).strip().partition(": ")
        advice = self.plan.advice.get(finding.principal or "")
        if advice and finding.kind is FindingKind.OUTGROWING:
            larger = dict(pairwise(self.policy.ladder)).get(advice.target.tier or "")
            action = f"Expect to move it to {larger}" if larger else "Add a larger tier to the policy"
        elif not effect and (relapses := self._relapses(finding)):
            effect = f"Yet it has filled the cluster {count(relapses, 'time')} since that was set."
        elif effect and advice and advice.replay and finding.kind is not FindingKind.NOISY_TENANT:
            effect = f"in the replay {advice.replay.outcome}."  # the whole cluster's figures are not this quota's doing
        return Card(finding, kind, tone, f"{action.removesuffix('.')}." if action else "", _raised(effect), False)

    def _is_dealt_with(self, finding: Finding) -> bool:
        """Whether a change of ours is in force, and the trouble has not come back."""
        tenant = finding.principal or ""
        if tenant not in self.standing.changed:
            return False
        if finding.kind is FindingKind.NOISY_TENANT:
            return not self._relapses(finding)
        is_about_quota = finding.kind in (FindingKind.THROTTLED, FindingKind.OVERSIZED)
        return is_about_quota and not self.would_change(self.plan.advice[tenant])

    def _relapses(self, finding: Finding) -> int:
        """The episodes that this tenant has caused since our last change to it."""
        changed = self.standing.changed.get(finding.principal or "", self.plan.end)
        return sum(finding.principal in episode.offenders and episode.start > changed for episode in self.plan.episodes)

    def _peak(self, direction: Resource, peak: float) -> Figure:
        note = "capacity unknown"
        if capacity := self.plan.capacity.get(direction):
            note = f"{peak / capacity.rate:.0%} of capacity"
            note += f"; {describe_weeks_left(capacity.weeks_left)}" if capacity.weeks_left else ""
        return Figure(f"Highest {direction}", format_rate(peak), note)

    def _of(self, kind: FindingKind) -> list[Finding]:
        return [finding for finding in self.plan.findings if finding.kind is kind]

    def _who(self, findings: list[Finding]) -> str:
        names = dict.fromkeys(label(self.plan, finding.principal or "") for finding in findings)
        return some_of([clipped(name, _LONGEST_IN_HEADLINE) for name in names])


def _raised(sentence: str) -> str:
    return sentence[:1].upper() + sentence[1:]
