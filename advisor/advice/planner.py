"""Makes a plan: survey the history, find who starves whom, forecast, decide each target, and replay the result."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime

import numpy as np

from advisor.advice.attribution import Attribution, attribute
from advisor.advice.coverage import cluster_doubt
from advisor.advice.default import advise_default
from advisor.advice.expectations import Expectation, expect
from advisor.advice.findings import capacities, event_findings, quota_findings
from advisor.advice.notes import cluster_notes, tenant_notes
from advisor.advice.outlook import P90
from advisor.advice.profiles import Survey, runs_long_on_schedule, safe_quota, survey
from advisor.advice.reasons import reasons, risk, summarise
from advisor.advice.replays import Comparison
from advisor.advice.storms import find_storms
from advisor.advice.targets import Decider, Decision
from advisor.domain.clock import HOUR
from advisor.domain.history import History
from advisor.domain.plan import Advice, Finding, FindingKind, Hourly, Plan, Role, Standing
from advisor.domain.progress import Progress, unwatched
from advisor.domain.quota import DIRECTIONS, NO_QUOTA, Quota, Resource
from advisor.domain.target import Target
from advisor.policy.schema import Policy
from models.series import Numbers, zeroed
from models.thresholds import PRESSING

MOST_BANDS = 60
_AHEAD_HOURS = 48  # of forecast that the live path gets; an older plan supports no cut either


def make_plan(history: History, policy: Policy, standing: Standing, now: datetime) -> Plan:
    return plan_from(survey(history, policy, standing), now)


def plan_from(found: Survey, now: datetime, progress: Progress = unwatched) -> Plan:
    history = found.history
    plan = Plan(now, history.start, history.end, found.policy.fingerprint)
    if not found.profiles:
        return replace(plan, notes=("The history holds no tenant's traffic yet.",))

    attribution = attribute(found)
    progress("Forecasting", 0.3)
    expected = {resource: expect(found, profile) for resource, profile in found.profiles.items()}
    progress("Choosing quotas", 0.6)
    decider = Decider(found, expected, attribution.findings, now)
    decisions = [decider.decide(row) for row in range(len(history.tenants))]
    progress("Replaying", 0.7)
    comparison = Comparison(found, {decision.target.tenant: decision.target for decision in decisions})
    progress("Writing the reasons", 0.9)
    advice = {one.target.tenant: one for one in _advice(found, expected, attribution, decisions, comparison)}
    findings = [*attribution.findings, *event_findings(found, expected), *quota_findings(found, advice)]
    findings = sorted([*findings, *find_storms(history)], key=_importance)
    _add_bands(found, expected, advice, findings)
    doubt = cluster_doubt(found.history, now, found.policy.guardrails.min_history)
    return replace(
        plan,
        capacity=capacities(found),
        services={r: _hourly(one.outlook.start - HOUR, one.services) for r, one in expected.items()},
        episodes=tuple(attribution.episodes),
        findings=tuple(findings),
        advice=advice,
        default=advise_default(found, advice, doubt),
        replay=comparison.whole,
        accuracy=next((one.outlook.accuracy for one in expected.values() if one.outlook.accuracy), None),
        notes=(*cluster_notes(found, doubt), *tenant_notes(found, decisions)),
        knows_quotas=bool(found.standing.quotas),
    )


def _advice(
    found: Survey,
    expected: dict[Resource, Expectation],
    attribution: Attribution,
    decisions: list[Decision],
    comparison: Comparison,
) -> Iterator[Advice]:
    offences: dict[str | None, list[Finding]] = defaultdict(list)
    for finding in attribution.findings:
        offences[finding.principal].append(finding)
    for row, decision in enumerate(decisions):
        tenant, role = decision.target.tenant, _role(found, row)
        hours = {r: int(profile.known_hours[row].sum()) for r, profile in found.profiles.items()}
        measured = [resource for resource in hours if hours[resource]]
        replay = comparison.of(row) if decision.target.sets else None
        yield Advice(
            decision.target,
            role,
            " ".join([*(finding.summary for finding in offences[tenant]), summarise(found, row, role, decision)]),
            name=found.history.names.get(tenant),
            current=found.standing.quotas.get(tenant, NO_QUOTA),
            mean=Quota.build({r: float(found.profiles[r].mean[row]) for r in measured}.get),
            peak=Quota.build({r: float(expected[r].peak[row]) for r in measured}.get),
            baseline=Quota.build({r: float(found.profiles[r].demand.usual[row]) for r in measured}.get),
            volume=Quota.build(
                {
                    r: p.jobs[row].large_volume
                    for r, p in found.profiles.items()
                    if runs_long_on_schedule(found, p, row)
                }.get
            ),
            ahead=_ahead(found, expected, row, decision.target)
            if role is Role.SERVICE and found.may_borrow[row]
            else {},
            history_days=max(hours.values()) / 24,
            throttled_minutes=float(max(profile.throttled_minutes[row] for profile in found.profiles.values())),
            starved_minutes=attribution.starved_minutes.get(row, 0.0),
            victims=tuple(dict.fromkeys(victim for finding in offences[tenant] for victim in finding.victims)),
            no_cut=decision.no_cut,
            risk=risk(found, row, decision, replay, comparison.runs(row)) if replay else "",
            safe=safe_quota(found, row, is_capped=Resource.INGRESS in decision.caps),
            replay=replay,
            reasons=reasons(found, expected, row, decision),
        )


def _ahead(found: Survey, expected: dict[Resource, Expectation], row: int, target: Target) -> dict[Resource, Hourly]:
    """The forecast of each resource in which the tenant may press against its quota before a later plan is made."""
    quota = found.in_force(row)
    peaks = {resource: one.outlook.quantiles[row, :_AHEAD_HOURS, P90] for resource, one in expected.items()}
    return {
        resource: _hourly(expected[resource].outlook.start, values)
        for resource, values in peaks.items()
        if (values >= PRESSING * min(quota.limit(resource), target.quota.limit(resource))).any()
    }


def _hourly(start: datetime, values: Numbers) -> Hourly:
    return Hourly(start, tuple(zeroed(values[:_AHEAD_HOURS]).tolist()))


def _role(found: Survey, row: int) -> Role:
    """A tenant is a job if its main direction is, or if it has runs large enough to do harm."""
    profiles = [found.profiles[direction] for direction in DIRECTIONS if direction in found.profiles]
    if not any(profile.highest[row] or profile.peak[row] for profile in profiles):
        return Role.IDLE
    largest = max(profile.peak[row] for profile in profiles)
    is_job = any(row in p.jobs and (p.peak[row] >= largest / 4 or row in p.offences) for p in profiles)
    return Role.JOB if is_job or found.rules[row].workload == "batch" else Role.SERVICE


def _importance(finding: Finding) -> tuple[int, float, int]:
    is_harm = finding.kind in (FindingKind.NOISY_TENANT, FindingKind.UNDERSIZED)
    return -is_harm, -finding.minutes, list(FindingKind).index(finding.kind)


def _add_bands(
    found: Survey, expected: dict[Resource, Expectation], advice: dict[str, Advice], findings: list[Finding]
) -> None:
    """For the tenants that findings name, then the largest."""
    history = found.history
    sizes = np.sum([expected[direction].peak for direction in DIRECTIONS if direction in expected], axis=0)
    named = [finding.principal for finding in findings[: MOST_BANDS // 2] if finding.principal in advice]
    largest = [history.tenants[row] for row in np.argsort(-sizes, kind="stable")[:MOST_BANDS]]
    for tenant in list(dict.fromkeys([*filter(None, named), *largest]))[:MOST_BANDS]:
        one = advice[tenant]
        bands = {
            r: ahead.outlook.band(history.rows[tenant]) for r, ahead in expected.items() if one.peak[r] is not None
        }
        advice[tenant] = replace(one, bands=bands)
