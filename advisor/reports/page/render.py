"""Puts the page together."""

from advisor.advice.wording import date
from advisor.domain.clock import DAY, SECOND
from advisor.domain.plan import Plan
from advisor.domain.progress import Progress, unwatched
from advisor.domain.units import count, format_duration
from advisor.planning.plans import current_plan
from advisor.planning.subject import Subject
from advisor.policy.schema import Policy
from advisor.reports.page import cluster, tenants
from advisor.reports.page.document import render_document
from advisor.reports.page.story import Story
from advisor.reports.page.traffic import read_traffic, replay_plan
from advisor.reports.phrases import label
from advisor.store.facts import QUOTAS_READ

_MOST_JOBS = 5


def render_page(subject: Subject, policy: Policy, progress: Progress = unwatched) -> str:
    plan, zone = current_plan(subject, policy, progress=progress), policy.timezone
    progress("Drawing the page", 0.95)
    knows_quotas = bool(subject.store and subject.store.facts.get(QUOTAS_READ))
    story = Story(policy, plan, subject.standing(policy), knows_quotas)
    last = plan.end - SECOND
    return render_document(
        "page/page.html.j2",
        script="page/table.js",
        name=policy.cluster.name,
        period=f"{date(plan.start, zone)} to {date(last, zone)} {last.astimezone(zone).year}",
        extent=f"{count(len(plan.advice), 'tenant')} over {format_duration(plan.end - plan.start)}",
        made_at=f"{plan.made_at.astimezone(zone):%Y-%m-%d %H:%M}",
        zone=str(zone),
        age=format_duration(age) if (age := subject.now - plan.end) > DAY else None,
        plan=plan,
        story=story,
        **(_evidence(subject, story) if story.has_traffic else {}),
    )


def _evidence(subject: Subject, story: Story) -> dict[str, object]:
    plan, policy, zone = story.plan, story.policy, story.policy.timezone
    order, colours = tenants.ranked(plan), cluster.layers(plan)
    traffic = read_traffic(subject, list(dict.fromkeys([*tenants.worth_replaying(plan, order), *colours])))
    history, replayed = traffic.history, replay_plan(traffic, plan, policy, story.standing)
    totals = cluster.totals(history)
    return {
        "figures": list(story.figures(totals)),
        "legend": [(label(plan, tenant), colour) for tenant, colour in reversed(colours.items())],
        "stacks": cluster.stacks(history, plan, colours, zone),
        "heat_maps": cluster.heat_maps(history, plan, zone),
        "reruns": cluster.reruns(history, replayed, plan, zone),
        "merged": traffic.merged,
        "jobs": _capped_jobs(plan, order),
        "close_ups": tenants.close_ups(history, story, order),
        "directions": list(totals),
        "any_throttled": any(advice.throttled_minutes for advice in plan.advice.values()),
        "rows": tenants.table(story, order, list(totals), traffic.trends),
    }


def _capped_jobs(plan: Plan, order: list[str]) -> list[tuple[str, str]]:
    """What the plan costs: the jobs that it delays, and how they fare."""
    replays = ((tenant, plan.advice[tenant].replay) for tenant in order)
    return [
        (label(plan, tenant), replay.outcome)
        for tenant, replay in replays
        if replay and replay.run_minutes_after != replay.run_minutes_before
    ][:_MOST_JOBS]
