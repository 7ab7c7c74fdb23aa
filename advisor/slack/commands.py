"""The slash command. Every answer is private; what changes anything reaches the channel through the journal."""

import re
import threading
from datetime import datetime, timedelta
from functools import partial

from advisor.changes import decisions, drafting
from advisor.domain.clock import MINUTE
from advisor.domain.errors import AdvisorError, InputError
from advisor.domain.plan import Replay
from advisor.domain.proposal import BINDING, IN_FORCE, State
from advisor.domain.target import Target
from advisor.domain.tenant import DEFAULT_TENANT
from advisor.domain.units import count, parse_duration
from advisor.planning.child import Child
from advisor.planning.standing import with_present_quota
from advisor.planning.subject import StoredSubject, known_tenants
from advisor.policy.schema import Policy
from advisor.reports.explain import explain_lines
from advisor.reports.status import describe_loans, read_loans, read_troubles
from advisor.slack import bulk
from advisor.slack.caller import Caller
from advisor.slack.cards import cautions, shown_name, title
from advisor.slack.contents import card_of
from advisor.slack.groups import by_effect
from advisor.slack.markup import code, note, plain, prose, sections, when, who
from advisor.store.database import Store
from advisor.store.facts import HEARTBEAT, PAUSE
from advisor.store.outbox import Content

_HELP = """`/quota status`  What the advisor is doing, and what is waiting
`/quota explain TENANT`  Its advice, with the reasons
`/quota request TENANT TIER [for 4h]`  Ask for a tier
For approvers:
`/quota pause [REASON]`, `/quota resume`  Stop or allow automatic changes
`/quota release TENANT`, `/quota release all`  Lift the advisor's caps now; tiers stay"""
_REQUEST = re.compile(r"(?P<tenant>.+?)\s+(?P<tier>\S+)(?:\s+for\s+(?P<lasts>.+))?", re.IGNORECASE)
_QUOTES = "`\"'\N{LEFT DOUBLE QUOTATION MARK}\N{RIGHT DOUBLE QUOTATION MARK}"
_MOST_WAITING = 5
_MOST_EXPLAINED = 6_000  # characters
_REPLAYING = threading.Lock()  # a replay holds the whole history in memory
_PATIENCE = 10 * MINUTE


def command(caller: Caller, typed: str) -> None:
    unescaped = typed.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")
    verb, *rest = unescaped.strip().split(maxsplit=1) or [""]
    match verb.lower(), rest:
        case "status", []:
            _status(caller)
        case "explain", [tenant]:
            _explain(caller, _tenant(caller, tenant))
        case "request", [wish] if match := _REQUEST.fullmatch(wish):
            _request(caller, _tenant(caller, match["tenant"]), match["tier"], _length(match["lasts"]))
        case "pause", _:
            caller.must_be_approver()
            decisions.pause(caller.store, caller.actor, caller.clock.now(), "".join(rest))
            caller.tell(note("Paused. `/quota resume` ends the pause."))
        case "resume", []:
            caller.must_be_approver()
            decisions.resume(caller.store, caller.actor, caller.clock.now())
            caller.tell(note("Resumed."))
        case "release", [tenant] if tenant.lower() == "all":
            caller.must_be_approver()
            bulk.ask_to_release_all(caller)
        case "release", [tenant]:
            caller.must_be_approver()
            _release(caller, _tenant(caller, tenant))
        case _:
            caller.tell(note(_HELP))


def _tenant(caller: Caller, typed: str) -> str:
    """By its id or its display name, which may be pasted with the marks around it."""
    history = caller.store.history
    known = {DEFAULT_TENANT, *history.tenants(), *caller.store.quotas.seen()}
    for wanted in (typed, typed.strip(_QUOTES)):
        if wanted in known:
            return wanted
        named = [tenant for tenant, name in history.names().items() if name == wanted]
        if len(named) > 1:
            raise InputError(f"Several tenants are called {wanted}. Use an id: {', '.join(named)}.")
        if named:
            return named[0]
    return known_tenants([typed.strip(_QUOTES)], list(known))[0]


def _length(typed: str | None) -> timedelta | None:
    try:
        length = parse_duration(typed) if typed else None
    except ValueError as error:
        raise InputError(f"{error}.") from None
    if length is not None and length < MINUTE:
        raise InputError("Ask for a minute or more.")
    return length


def _status(caller: Caller) -> None:
    store, policy = caller.store, caller.policy
    lines = [f"*{prose(policy.cluster.name, 80)}* is in {policy.mode} mode."]
    if pause := store.facts.get(PAUSE):
        lines.append(f":double_vertical_bar: Paused by {who(pause.by)}, {when(pause.at)}. {prose(pause.why, 200)}")
    if heartbeat := store.facts.get(HEARTBEAT):
        lines.append(f"Last cycle, {when(heartbeat.at)}: {prose(heartbeat.sentence)}")
    lines += [f":warning: {prose(trouble, 300)}" for trouble in read_troubles(store, True, caller.clock.now())]
    counts = store.proposals.counts()
    in_force = count(sum(counts.get(state, 0) for state in BINDING), "change")
    lines.append(f"{in_force} in force, and {count(counts.get(State.PENDING, 0), 'proposal')} waiting.")
    lines += [f"Loan: {prose(loan, 200)}" for loan in describe_loans(read_loans(store))]
    waiting = by_effect(store.proposals.find([State.PENDING]))[:_MOST_WAITING]
    lines += [f"• {title(proposal, code(shown_name(proposal)))}?" for proposal in waiting]
    caller.tell(Content(f"The status of {plain(policy.cluster.name, 80)}", sections(lines)))


def _explain(caller: Caller, tenant: str) -> None:
    """The reasons, and then the tenant's latest open proposal with its buttons."""
    store = caller.store
    plan = store.plans.latest([tenant])
    advice = plan and (plan.default if tenant == DEFAULT_TENANT else plan.advice.get(tenant))
    lines = [f"No plan covers {code(tenant)} yet. The daemon makes one about every hour."]
    if plan and advice:
        heading, summary, *rest = explain_lines(with_present_quota(advice, store, caller.policy), plan.findings)
        lines = [f"*{prose(heading)}*", prose(summary)]
        for line in filter(None, rest):
            if sum(map(len, lines)) < _MOST_EXPLAINED:
                lines.append(f"• {prose(line.strip())}" if line.startswith(" ") else f"*{prose(line)}*")
    caller.tell(Content(f"The advice for {plain(tenant, 80)}", sections(lines)))
    changes = [proposal for proposal in store.proposals.find(IN_FORCE, tenant) if not proposal.is_loan]
    for proposal in (store.proposals.find([State.PENDING], tenant) or changes)[-1:]:
        caller.tell(card_of(store, caller.policy, proposal, caller.clock.now()))


def _request(caller: Caller, tenant: str, tier: str, lasts: timedelta | None) -> None:
    target = drafting.tier_target(caller.policy, tenant, tier)
    # A replay can take a minute, so whatever will be refused is refused first.
    drafting.draft_request(caller.store, caller.policy, target, caller.actor, caller.clock.now(), lasts)
    caller.tell(note(f"Replaying the last weeks with {code(tenant)} on {prose(tier, 40)}…"))
    replay = _replay(caller, target)
    filed = drafting.request(caller.store, caller.policy, target, caller.actor, caller.clock.now(), lasts, replay)
    where = f"Proposal {filed.id} is waiting for an approver in <#{caller.section.channel}>."
    said = (where, prose(replay.summary) if replay else "", *cautions(filed))
    caller.tell(note(" ".join(filter(None, said))))


def _replay(caller: Caller, target: Target) -> Replay | None:
    """None for a tenant with no history, which may still ask."""
    if target.tenant not in caller.store.history.tenants():
        return None
    with _REPLAYING:
        work = partial(_replay_in_child, policy=caller.policy, target=target, now=caller.clock.now())
        try:
            return Child(caller.store.path, work).result(_PATIENCE)
        except AdvisorError as error:
            raise AdvisorError(f"Nothing was filed, since the replay failed. {error}") from None


def _replay_in_child(store: Store, policy: Policy, target: Target, now: datetime) -> Replay | None:
    from advisor.planning.whatif import what_if  # the models are slow to import, and large

    try:
        return what_if(StoredSubject(store, now), policy, [target]).tenants[target.tenant]
    except AdvisorError:  # the last weeks hold no traffic
        return None


def _release(caller: Caller, tenant: str) -> None:
    released = decisions.release(caller.store, tenant, caller.actor, caller.clock.now())
    caller.tell(bulk.lifting(released) if released else note(f"The advisor has no cap on {code(tenant)}."))
