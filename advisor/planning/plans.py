"""Gets a plan for a subject. Nothing here writes; the daemon stores what it gets."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from advisor.domain.clock import HOUR, floor_time
from advisor.domain.plan import Advice, Plan
from advisor.domain.progress import Progress, unwatched
from advisor.domain.quota import RESOURCES, Resource
from advisor.domain.tenant import DEFAULT_TENANT
from advisor.planning.standing import with_present_quota
from advisor.planning.subject import RECENT, Subject, known_tenants

if TYPE_CHECKING:
    from advisor.advice.profiles import Survey
    from advisor.domain.history import Floats, History
    from advisor.policy.schema import Policy


def current_plan(
    subject: Subject, policy: "Policy", tenants: Sequence[str] | None = None, progress: Progress = unwatched
) -> Plan:
    """The stored plan if there is one, else a new one. With `tenants`, it may hold only their advice."""
    return subject.stored_plan(policy, tenants) or compute_plan(subject, policy, progress)


def advice_for(subject: Subject, policy: "Policy", name: str, progress: Progress = unwatched) -> tuple[Plan, Advice]:
    """The current advice for the tenant with this id or display name, and the plan that it is from."""
    plan = subject.stored_plan(policy, [name])
    if plan is None or name not in plan.advice:
        plan = current_plan(subject, policy, progress=progress)
    known = {advice.name: advice for advice in plan.advice.values() if advice.name} | plan.advice
    if plan.default:
        known.setdefault(DEFAULT_TENANT, plan.default)
    known_tenants([name], list(known))
    return plan, with_present_quota(known[name], subject.store, policy) if subject.store else known[name]


def compute_plan(subject: Subject, policy: "Policy", progress: Progress = unwatched) -> Plan:
    from advisor.advice.planner import plan_from  # slow to import, and a stored plan does not need it

    return plan_from(load_survey(subject, policy, progress), subject.now, progress)


def load_survey(subject: Subject, policy: "Policy", progress: Progress = unwatched) -> "Survey":
    """Apart from planning, so that the history as it was loaded is freed before the forecast needs the memory."""
    from advisor.advice.profiles import survey

    progress("Loading history", 0.0)
    history = subject.history()
    earlier = earlier_peaks(subject, history)
    progress("Estimating demand", 0.1)
    return survey(history, policy, subject.standing(policy), earlier)


def earlier_peaks(subject: Subject, recent: "History") -> dict[Resource, "Floats"]:
    """The same tenants' hourly peaks from before the recent history, if there are any."""
    from advisor.advice.outlook import LONGEST_HISTORY

    if not recent.tenants or recent.end - recent.start < RECENT:
        return {}
    start, end = (floor_time(moment, HOUR) for moment in (recent.end - LONGEST_HISTORY, recent.start))
    usage = subject.hourly(start, end, recent.tenants).usage
    return {resource: usage[resource].peak for resource in RESOURCES if resource in usage}
