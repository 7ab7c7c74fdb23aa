"""Gathers what a digest is made from, and narrows it to one owner's tenants."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property, reduce
from operator import or_

from advisor.domain.clock import DAY, MINUTE, WEEK
from advisor.domain.errors import InputError
from advisor.domain.journal import Entry, Happening, Pause
from advisor.domain.plan import Episode, Finding, FindingKind, Plan
from advisor.domain.progress import Progress
from advisor.domain.proposal import OPEN, Proposal, State
from advisor.planning.plans import compute_plan, current_plan
from advisor.planning.subject import FileSubject, Subject
from advisor.policy.schema import Policy
from advisor.reports.phrases import in_week, label
from advisor.store.database import Store
from advisor.store.facts import PAUSE

_TENANTS_AT_ONCE = 2500


@dataclass(frozen=True)
class Records:
    """What only a database can tell."""

    now: datetime
    pause: Pause | None
    entries: list[Entry]  # of the last two weeks
    proposals: dict[int, Proposal]  # the open ones, and those that the entries are about

    def during(self, kinds: Collection[State | Happening], weeks_ago: int = 0) -> list[Entry]:
        begins = self.now - WEEK
        return [entry for entry in self.entries if entry.kind in kinds and (entry.at < begins) == bool(weeks_ago)]

    def in_state(self, *states: State) -> list[Proposal]:
        return [proposal for proposal in self.proposals.values() if proposal.state in states]

    @cached_property
    def waiting(self) -> dict[str, Proposal]:
        """By tenant."""
        return {proposal.tenant: proposal for proposal in self.in_state(State.PENDING)}


@dataclass(frozen=True)
class Week:
    """The week that ends with the plan's history.

    The plan's sentences and the journal's notes name other tenants, so an owner's digest repeats none of them.
    """

    policy: Policy
    owner: str | None
    tenants: frozenset[str]  # that the digest covers
    plan: Plan
    earlier: Plan | None  # of a week ago, where one is known
    throttled: dict[str, list[float]] | None  # minutes this week and last; None: the source cannot tell
    records: Records | None

    @property
    def has_last_week(self) -> bool:
        return self.plan.end - self.plan.start >= 2 * WEEK - DAY

    def label(self, tenant: str) -> str:
        return label(self.plan, tenant)

    def findings(self, kind: FindingKind, plan: Plan | None = None) -> list[Finding]:
        return [
            finding
            for finding in (plan or self.plan).findings
            if finding.kind is kind and (self.owner is None or finding.principal in self.tenants)
        ]

    def new_findings(self, kind: FindingKind) -> list[Finding]:
        """Those on tenants that had no such finding a week ago."""
        known = {finding.principal for finding in self.findings(kind, self.earlier)} if self.earlier else set()
        return [finding for finding in self.findings(kind) if finding.principal not in known]

    def episodes(self, weeks_ago: int = 0) -> list[Episode]:
        """For an owner, those that their tenants caused, and those with a cause that is known to hurt them."""
        episodes = in_week(self.plan, weeks_ago)
        if self.owner is None:
            return episodes
        harmful = {(f.principal, f.direction) for f in self.plan.findings if not self.tenants.isdisjoint(f.victims)}
        return [
            episode
            for episode in episodes
            if any(one in self.tenants or (one, episode.direction) in harmful for one in episode.offenders or [None])
        ]


def gather(subject: Subject, policy: Policy, owner: str | None, progress: Progress) -> Week:
    if owner is not None and owner not in (owners := {rule.owner for rule in policy.tenants if rule.owner}):
        known = f"Its owners are {', '.join(sorted(owners)[:20])}." if owners else "Add `owner` to a rule in `tenants`."
        raise InputError(f"The policy gives no tenant to the owner {owner}. {known}")
    plan = current_plan(subject, policy, progress=progress)
    tenants = frozenset(
        tenant
        for tenant, one in plan.advice.items()
        if owner is None or policy.rule_for(tenant, one.name).owner == owner
    )
    store = subject.store
    return Week(
        policy,
        owner,
        tenants,
        plan,
        _earlier_plan(subject, policy, plan),
        _throttled_minutes(subject, plan, tenants),
        _records(store, subject.now, None if owner is None else tenants) if store else None,
    )


def _earlier_plan(subject: Subject, policy: Policy, plan: Plan) -> Plan | None:
    then = plan.end - WEEK
    if isinstance(subject, FileSubject):
        before = subject.whole.between(subject.whole.start, then)
        return compute_plan(FileSubject(before), policy) if before.end - before.start >= WEEK else None
    assert subject.store is not None
    kept = (subject.store.plans.outline_on(then + days * DAY) for days in (0, -1, 1))
    return next((earlier for earlier in kept if earlier and abs(earlier.end - then) < 2 * DAY), None)


def _throttled_minutes(subject: Subject, plan: Plan, tenants: frozenset[str]) -> dict[str, list[float]] | None:
    """Only the tenants that the plan saw throttled are read, or one other to learn whether the source can tell."""
    wanted = sorted(tenant for tenant in tenants if plan.advice[tenant].throttled_minutes) or sorted(tenants)[:1]
    length = 2 * WEEK + min(max(subject.now - plan.end, timedelta(0)), WEEK)
    minutes: dict[str, list[float]] = defaultdict(lambda: [0.0, 0.0])
    can_tell = False
    for first in range(0, len(wanted), _TENANTS_AT_ONCE):
        history = subject.history(length, wanted[first : first + _TENANTS_AT_ONCE])
        for weeks_ago in (0, 1):
            week = history.between(plan.end - (weeks_ago + 1) * WEEK, plan.end - weeks_ago * WEEK)
            if flags := [usage.throttled for usage in week.usage.values() if usage.throttled is not None]:
                can_tell = True
                for tenant, steps in zip(week.tenants, reduce(or_, flags).sum(axis=1).tolist(), strict=True):
                    if steps:
                        minutes[tenant][weeks_ago] = steps * (week.step / MINUTE)
    return dict(minutes) if can_tell else None


def _records(store: Store, now: datetime, tenants: frozenset[str] | None) -> Records:
    kinds = (
        *(state for state in State if state is not State.LENT),
        Happening.NO_HELP,
        Happening.DRIFT,
        Happening.RIVAL,
    )
    with store.transaction(writes=False):
        entries = store.journal.find(since=now - 2 * WEEK, kinds=kinds)
        proposals = {proposal.id: proposal for proposal in store.proposals.find(OPEN)}
        for entry in entries:
            if entry.proposal and entry.proposal not in proposals:
                proposals[entry.proposal] = store.proposals.get(entry.proposal)
    if tenants is not None:
        entries = [entry for entry in entries if entry.tenant in tenants]
        proposals = {number: proposal for number, proposal in proposals.items() if proposal.tenant in tenants}
    return Records(now, store.facts.get(PAUSE), entries, proposals)
