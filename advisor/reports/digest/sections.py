"""Each part of the week, set against the week before."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from datetime import datetime

from advisor.advice.growth import describe_weeks_left
from advisor.advice.wording import noun, some_of, times
from advisor.domain.clock import MINUTE, WEEK
from advisor.domain.journal import Happening
from advisor.domain.plan import Accuracy, Episode, FindingKind, Plan, Role
from advisor.domain.proposal import ADVISOR, Proposal, State, by_tenant
from advisor.domain.quota import Resource
from advisor.domain.units import count, format_duration
from advisor.reports.digest.actions import time_full
from advisor.reports.digest.content import Section, first_few, one_line
from advisor.reports.digest.week import Records, Week
from advisor.reports.phrases import format_hours, minutes_full, unsigned

CHANGES = (State.APPLIED, State.FAILED, State.ROLLED_BACK, State.RELEASED, State.NOT_BINDING, Happening.NO_HELP)
DRIFTS = (Happening.DRIFT, Happening.RIVAL)

_AS_PLANNED = {
    State.APPLIED: "still being watched",
    State.VERIFIED: "worked",
    State.ENDED: "ended as planned",
    State.REPLACED: "since replaced",
}


def sections(week: Week) -> Iterator[Section]:
    yield _starvation(week)
    yield _throttling(week)
    if week.records:
        yield _changes(week, week.records)
        if loans := [proposal for proposal in week.records.proposals.values() if proposal.is_loan]:
            yield _loans(week, loans, week.records.now)
    yield _growth(week)
    yield _loose_quotas(week)
    if week.owner is None:  # these two are figures of everyone's traffic
        yield _capacity(week)
        yield _forecast(week)
    if week.records:
        yield _proposals(week, week.records)


def capacity_outlook(plan: Plan) -> str:
    if not plan.capacity:
        return "No capacity is known; set cluster.capacity in the policy."
    if (weeks := _weeks_left(plan)) is None:
        return "No steady growth fills the cluster within a year."
    return f"At this growth the cluster is {describe_weeks_left(weeks)}."


def _against(now: float, before: float | None, show: Callable[[float], str] = "{:,.0f}".format) -> str:
    if before is None:
        return "with no figure for last week"
    if show(now) == show(before):
        return "the same as last week"
    return f"{'up' if now > before else 'down'} from {show(before) if before else 'none'} last week"


def _so_many(number: int, noun: str) -> str:
    return count(number, noun) if number else f"No {noun}"


def _lines(headline: str, details: Iterable[str] = ()) -> tuple[str, ...]:
    return one_line(headline), *first_few(details)


def _starvation(week: Week) -> Section:
    if not week.plan.capacity and not week.plan.episodes:
        lines = _lines("Not known, because no capacity is known.")
        return Section("starvation", "Starvation", lines, "minutes full", None, None)
    episodes = week.episodes()
    now, before = minutes_full(episodes), minutes_full(week.episodes(1)) if week.has_last_week else None
    opening = "The cluster was" if week.owner is None else "Where your tenants were involved, the cluster was"
    full = f"{opening} full {time_full(episodes)}" if episodes else f"{opening} never full"
    causes: dict[tuple[Resource, tuple[str, ...]], list[Episode]] = defaultdict(list)
    for episode in episodes:
        causes[episode.direction, episode.offenders].append(episode)
    worst = sorted(causes.values(), key=lambda own: (-sum(e.starved_minutes for e in own), -minutes_full(own)))
    lines = _lines(f"{full}, {_against(now, before, format_hours)}.", (_cause(week, own) for own in worst))
    return Section("starvation", "Starvation", lines, "minutes full", now, before)


def _cause(week: Week, episodes: list[Episode]) -> str:
    offenders = episodes[0].offenders
    names = [week.label(tenant) for tenant in offenders if tenant in week.tenants]
    who = some_of(names) or ("Another team's tenant" if offenders else "Ordinary traffic")
    text = f"{who} filled {noun(episodes[0].direction)} {time_full(episodes)}"
    if week.owner is None and (victims := max(episode.victims for episode in episodes)):
        text += f"; up to {count(victims, 'tenant')} suffered"
    return f"{text}."


def _throttling(week: Week) -> Section:
    if week.throttled is None:
        lines = _lines("Not known, because the history does not record it.")
        return Section("throttling", "Throttling", lines, "tenant-minutes", None, None)
    held = sorted((item for item in week.throttled.items() if item[1][0]), key=lambda item: -item[1][0])
    now, before = (sum(minutes[ago] for minutes in week.throttled.values()) for ago in (0, 1))
    known = before if week.has_last_week else None
    total = f"{count(len(held), 'tenant')} throttled for {format_hours(now)} in all" if held else "Nobody was throttled"
    details = []
    for tenant, (own, earlier) in held:
        job = ", a job" if week.plan.advice[tenant].role is Role.JOB else ""
        change = f", {_against(own, earlier, format_hours)}" if week.has_last_week else ""
        details.append(f"{week.label(tenant)}{job}: {format_hours(own)}{change}.")
    lines = _lines(f"{total}, {_against(now, known, format_hours)}.", details)
    return Section("throttling", "Throttling", lines, "tenant-minutes", now, known)


def _changes(week: Week, records: Records) -> Section:
    made, before = ({entry.proposal for entry in records.during(CHANGES, ago)} for ago in (0, 1))
    useless = {entry.proposal for entry in records.during([Happening.NO_HELP])}
    changes = [
        (proposal, "did not help" if number in useless else _AS_PLANNED.get(proposal.state, proposal.state.label))
        for number, proposal in records.proposals.items()
        if number in made
    ]
    # Trouble first, then caps on offenders.
    changes.sort(key=lambda change: (change[1] in _AS_PLANNED.values(), not change[0].victims, change[1]))
    tally = ", ".join(f"{number:,} {outcome}" for outcome, number in Counter(o for _, o in changes).most_common())
    headline = f"{_so_many(len(made), 'change')}, {_against(len(made), len(before))}{tally and ': '}{tally}."
    drifted = list(dict.fromkeys(week.label(entry.tenant) for entry in records.during(DRIFTS) if entry.tenant))
    details = [f"Someone else changed the quota of {some_of(drifted)}; it was left as they set it."] if drifted else []
    told = Counter((_move(week, proposal), outcome, _why(week, proposal, outcome)) for proposal, outcome in changes)
    for (move, outcome, why), number in told.items():
        details.append(f"{move}, {times(number)}: {outcome}{why}" if number > 1 else f"{move}: {outcome}{why}")
    return Section("changes", "Changes", _lines(headline, details), "changes", len(made), len(before))


def _loans(week: Week, loans: list[Proposal], now: datetime) -> Section:
    """Those that were in force at some time of the week."""
    recent = by_tenant(loan for loan in loans if (loan.until or now) > now - WEEK)
    number, before = sum(map(len, recent.values())), sum(loan.created <= now - WEEK for loan in loans)

    def minutes(tenant: str) -> float:
        return sum((min(loan.until or now, now) - max(loan.created, now - WEEK)) / MINUTE for loan in recent[tenant])

    whom = f" to {count(len(recent), 'tenant')}" if recent else ""
    headline = f"{_so_many(number, 'loan')}{whom}, {_against(number, before)}."
    details = (
        f"{week.label(tenant)}: {count(len(recent[tenant]), 'loan')}, for {format_hours(minutes(tenant))} in all."
        for tenant in sorted(recent, key=minutes, reverse=True)
    )
    return Section("loans", "Loans", _lines(headline, details), "loans", number, before)


def _why(week: Week, proposal: Proposal, outcome: str) -> str:
    """What follows the outcome. A person is known only by an id, which is left to `audit`."""
    if outcome in _AS_PLANNED.values():
        return "."
    actor = proposal.undo.by if proposal.undo else ADVISOR
    note = unsigned(proposal.note or "", actor) if week.owner is None else ""
    return f"{'' if actor == ADVISOR else ' by a person'}. {note}".rstrip()


def _move(week: Week, proposal: Proposal) -> str:
    lasts = f" for {format_duration(proposal.lasts)}" if proposal.lasts else ""
    if lasts and proposal.is_automatic:  # it is prolonged for as long as it is needed
        lasts = " as a loan" if proposal.is_loan else " for a time"
    return f"{week.label(proposal.tenant)} to {proposal.target.tier or proposal.target}{lasts}"


def _growth(week: Week) -> Section:
    return _tenants_with(week, FindingKind.OUTGROWING, "growth", "Growth", "on course to outgrow a tier")


def _loose_quotas(week: Week) -> Section:
    what = "with a quota too loose to contain a runaway"
    return _tenants_with(week, FindingKind.OVERSIZED, "loose_quotas", "Loose quotas", what)


def _tenants_with(week: Week, kind: FindingKind, key: str, title: str, what: str) -> Section:
    """The summaries of these kinds of finding speak of their own tenant alone."""
    summaries: dict[str | None, str] = {}
    for finding in sorted(week.findings(kind), key=lambda finding: finding.expected or week.plan.end):
        summaries.setdefault(finding.principal, finding.summary)
    before = len({finding.principal for finding in week.findings(kind, week.earlier)}) if week.earlier else None
    headline = f"{_so_many(len(summaries), 'tenant')} {what}, {_against(len(summaries), before)}."
    return Section(key, title, _lines(headline, summaries.values()), "tenants", len(summaries), before)


def _capacity(week: Week) -> Section:
    now, before = _weeks_left(week.plan), _weeks_left(week.earlier) if week.earlier else None
    headline = capacity_outlook(week.plan)
    if week.plan.capacity and week.earlier and week.earlier.capacity:
        then = "that was not in sight" if before is None else f"it was to be {describe_weeks_left(before)}"
        headline += " The same held last week." if now is None and before is None else f" Last week {then}."
    details = (
        f"{noun(resource).capitalize()}: {resource.show(capacity.rate)}, {capacity.basis}"
        + ("." if capacity.weeks_left is None else f"; {describe_weeks_left(capacity.weeks_left)}.")
        for resource, capacity in week.plan.capacity.items()
    )
    return Section("capacity", "Capacity", _lines(headline, details), "weeks left", now, before)


def _weeks_left(plan: Plan) -> float | None:
    return min((c.weeks_left for c in plan.capacity.values() if c.weeks_left is not None), default=None)


def _forecast(week: Week) -> Section:
    accuracy = week.plan.accuracy
    now, before = (p.accuracy.p95_coverage if p and p.accuracy else None for p in (week.plan, week.earlier))
    lines = _forecast_lines(accuracy, before) if accuracy else _lines("There is too little history to score it.")
    return Section("forecast", "Forecast accuracy", lines, "share of hours under the 95th percentile", now, before)


def _forecast_lines(accuracy: Accuracy, before: float | None) -> tuple[str, ...]:
    coverage, loss = accuracy.p95_coverage, accuracy.loss_against_naive
    change = _against(coverage, before, "{:.0%}".format)
    return _lines(
        f"{coverage:.0%} of hourly peaks stayed under the forecast's 95th percentile, {change}.",
        [f"Its error was {abs(1 - loss):.0%} {'below' if loss <= 1 else 'above'} that of repeating the week before."],
    )


def _proposals(week: Week, records: Records) -> Section:
    waiting = sorted(records.in_state(State.PENDING), key=lambda proposal: (not proposal.victims, proposal.created))
    then = records.now - WEEK
    moved, moved_before = ({e.proposal for e in records.during(set(State) - {State.PENDING}, ago)} for ago in (0, 1))
    decided = moved - moved_before
    before = sum(
        proposal.created < then
        and (proposal.state is State.PENDING or number in decided)
        and not (proposal.approved_at and proposal.approved_at < then)
        for number, proposal in records.proposals.items()
    )
    headline = f"{_so_many(len(waiting), 'proposal')} waiting, {_against(len(waiting), before)}."
    details = (f"{_move(week, p)}: proposal {p.id}, {format_duration(records.now - p.created)} old." for p in waiting)
    return Section("proposals", "Proposals", _lines(headline, details), "proposals", len(waiting), before)
