"""A plan for the terminal, and as JSON."""

from collections import Counter
from dataclasses import asdict
from datetime import datetime, tzinfo
from typing import Any

from advisor.domain.plan import Advice, Capacity, Finding, FindingKind, Plan
from advisor.domain.quota import RESOURCES, Quota, Resource
from advisor.domain.target import Target
from advisor.domain.units import count, format_duration
from advisor.domain.window import format_time_of_day
from advisor.reports.terminal import print_table, say

_MOST_FINDINGS = 12
_MOST_ROWS = 40


def print_plan(plan: Plan, zone: tzinfo, everything: bool = False) -> None:
    findings = plan.findings if everything else plan.findings[:_MOST_FINDINGS]
    for finding in findings:
        say(tell(finding, plan), "bold" if finding.kind in (FindingKind.NOISY_TENANT, FindingKind.UNDERSIZED) else None)
        say()
    if len(findings) < len(plan.findings):
        say(f"And {count(len(plan.findings) - len(findings), 'more finding')}; --all shows them.")
        say()
    if plan.capacity and not any(f.kind in (FindingKind.NOISY_TENANT, FindingKind.UNDERSIZED) for f in plan.findings):
        say("The history shows nobody starving anybody.")
    for line in (*(_capacity(*known, plan.end) for known in plan.capacity.items()), *plan.notes):
        say(line)
    if plan.advice:
        say()
        _print_targets(plan, everything)
        say()
    if plan.default:
        say(f"The default quota: {plan.default.summary} {plan.default.risk}".strip())
    if plan.replay:
        say(f"The whole plan: {_lowered(plan.replay.summary)}")
    length, end = format_duration(plan.end - plan.start), f"{plan.end.astimezone(zone):%Y-%m-%d %H:%M %Z}"
    say(f"From {length} of history, up to {end}. `quota-advisor explain TENANT` gives the reasons.")


def tell(finding: Finding, plan: Plan) -> str:
    """The finding, and what the plan does about it."""
    advice = plan.advice.get(finding.principal or "")
    if advice is None or finding.kind not in (FindingKind.NOISY_TENANT, FindingKind.THROTTLED, FindingKind.OVERSIZED):
        return finding.summary
    resource, target = finding.direction, advice.target
    if resource is None or resource in target.keep or advice.replay is None:
        subject = "request time" if resource is Resource.REQUEST else resource
        limits = (reason.text for reason in advice.reasons if reason.text.startswith(f"Its {subject} is left alone"))
        return f"{finding.summary} {next(limits, '')}".strip()
    rate = resource.show(target.quota[resource])
    windows_matter = target.windows and advice.replay.run_minutes_before != advice.replay.run_minutes_after
    if target.quota[resource] == advice.current[resource] and not windows_matter:
        return f"{finding.summary} Its quota is already {rate}{', with windows' if target.windows else ''}."
    if target.tier:
        return f"{finding.summary} Give it {target.tier} ({rate}): {_lowered(advice.replay.summary)}"
    raised = [
        f"{resource.show(w.quota[resource])} {w.span}"
        for w in target.windows
        if w.quota[resource] != target.quota[resource]
    ]
    cap = f"{rate}, and {', then '.join(raised)}" if raised else rate
    warning = f" {advice.risk}" if "cannot both be had" in advice.risk else ""
    return f"{finding.summary} Cap it at {cap}: {_lowered(advice.replay.summary)}{warning}"


def plan_json(plan: Plan) -> dict[str, Any]:
    return {
        "made_at": plan.made_at,
        "history": {"start": plan.start, "end": plan.end},
        "capacity": plan.capacity,
        "findings": plan.findings,
        "targets": [advice_json(advice) for advice in plan.advice.values()],
        "default": plan.default and advice_json(plan.default),
        "episodes": plan.episodes,
        "replay": plan.replay,
        "accuracy": plan.accuracy,
        "notes": plan.notes,
    }


def advice_json(advice: Advice) -> dict[str, Any]:
    target = advice.target
    windows = [
        {
            **({"days": window.span.days} if window.span.days else {}),
            "start": format_time_of_day(window.span.start),
            "end": format_time_of_day(window.span.end),
            **_rates(window.quota),
        }
        for window in target.windows
    ]
    return {
        "principal": target.tenant,
        "name": advice.name,
        "tier": target.tier,
        **_rates(target.quota),
        "windows": windows,
        "keep": target.keep,
        "role": advice.role,
        "current": _rates(advice.current),
        "peak": _rates(advice.peak),
        "summary": advice.summary,
        "risk": advice.risk,
        "no_cut": advice.no_cut,
        "replay": advice.replay and asdict(advice.replay),
    }


def _rates(quota: Quota) -> dict[str, int | None]:
    return {str(resource): None if quota[resource] is None else round(quota.limit(resource)) for resource in RESOURCES}


def _capacity(resource: Resource, capacity: Capacity, now: datetime) -> str:
    text = f"Capacity for {resource} is {resource.show(capacity.rate)}, {capacity.basis}"
    if resource.show(capacity.low) != resource.show(capacity.high):
        text += f" ({resource.show(capacity.low)} to {resource.show(capacity.high)})"
    if capacity.sighting and capacity.sighting.at < now:
        text += ", and kept from an earlier plan"
    if capacity.weeks_left is not None:
        from advisor.advice.growth import describe_weeks_left

        text += f"; at this growth it is {describe_weeks_left(capacity.weeks_left)}"
    return f"{text}."


def _print_targets(plan: Plan, everything: bool) -> None:
    """The largest tenants first, after those who starve others."""
    ranked = sorted(plan.advice.values(), key=lambda a: (not a.victims, -(a.peak.ingress or 0) - (a.peak.egress or 0)))
    shown = ranked if everything else ranked[:_MOST_ROWS]
    peaks = [resource for resource in RESOURCES if any(advice.peak[resource] is not None for advice in shown)]
    print_table(
        ["Tenant", "Role", *(f">Peak {resource}" for resource in peaks), *["Now"] * plan.knows_quotas, "Advice"],
        (
            [
                advice.name or advice.target.tenant,
                advice.role,
                *("" if advice.peak[r] is None else r.show(advice.peak[r]) for r in peaks),
                *[str(advice.current)] * plan.knows_quotas,
                str(advice.target)
                if advice.target.sets
                else _lowered(advice.summary[advice.summary.rfind("No advice") :]),
            ]
            for advice in shown
        ),
    )
    if rest := Counter(_kind(advice.target) for advice in ranked[len(shown) :]):
        kinds = ", ".join(f"{number:,} {kind}" for kind, number in rest.most_common())
        say(f"And {count(rest.total(), 'smaller tenant')}: {kinds}. --all shows them.")


def _kind(target: Target) -> str:
    return f"in {target.tier}" if target.tier else "capped" if target.sets else "with no advice"


def _lowered(sentence: str) -> str:
    return sentence[:1].lower() + sentence[1:]
