"""Works out a patch from a plan's targets or from proposals, in the cluster's raw values."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from advisor.domain.plan import Advice, Plan
from advisor.domain.progress import Progress, unwatched
from advisor.domain.proposal import IN_FORCE, ON_CLUSTER, Proposal, by_tenant, layered, original_of
from advisor.domain.quota import DIRECTIONS, NO_QUOTA, RESOURCES, Spread, effective, precedence
from advisor.domain.target import Target
from advisor.planning.standing import InForce
from advisor.policy.schema import Policy
from advisor.reports.gitops.patch import Edit, Patch
from advisor.store.database import Store

if TYPE_CHECKING:
    from advisor.planning.subject import Subject

_UNMANAGED = "The policy says that it is not managed."
_NO_WINDOWS = "Time windows cannot ship in a patch, so this is planned without them. Jobs may differ from `plan`."
_FROM_FILES = (
    "A history file does not say how tenants are spread over brokers, so on Apache Kafka each broker allows the whole "
    "rate. Nor does it say which quotas exist."
)


def patch_of_plan(subject: "Subject", policy: Policy, progress: Progress = unwatched) -> Patch:
    plan = _plan_without_windows(subject, policy, progress)
    in_force = InForce(subject.store, policy) if subject.store else None
    live = in_force.raw if in_force else {}
    edits, left_out = [], {}
    for advice in [*plan.advice.values(), *filter(None, [plan.default])]:
        target = advice.target
        if not policy.rule_for(target.tenant, advice.name).managed:
            left_out[target.tenant] = _UNMANAGED
        elif not target.sets:
            left_out[target.tenant] = advice.summary
        else:
            spread = in_force.spread(target.tenant) if in_force else Spread()
            raw = spread.to_raw(target.quota).keeping(target.keep, live.get(target.tenant, NO_QUOTA))
            reasons = (f"{target}. {advice.summary}", *_cautions(target, advice, policy))
            edits.append(Edit(target.tenant, advice.name, raw, target.sets, reasons))
    names = {tenant: advice.name for tenant, advice in plan.advice.items()}
    notes = [_NO_WINDOWS] * policy.cluster.allows_windows + [_FROM_FILES] * (in_force is None)
    return _settled(Patch(policy.cluster, tuple(edits), live, left_out, tuple(notes)), policy, names)


def _plan_without_windows(subject: "Subject", policy: Policy, progress: Progress) -> Plan:
    """Merely dropping a job's window would leave it with its daytime quota, and the reason beside that untrue."""
    from advisor.planning.plans import current_plan  # NumPy, which `approve` does without

    stored = subject.stored_plan(policy)
    if stored and not any(advice.target.windows for advice in stored.advice.values()):
        return stored
    fields = {name: getattr(policy, name) for name in Policy.model_fields}  # a copy would keep the old fingerprint
    fields["cluster"] = policy.cluster.model_copy(update={"windows": False})
    return current_plan(subject, Policy.model_construct(**fields), progress=progress)


def patch_of_proposals(store: Store, policy: Policy, proposals: Sequence[Proposal]) -> Patch:
    """A tenant's entry is what all its proposals in force ask for together, so any one of them gives the same edit."""
    live = store.quotas.seen()
    stacks = by_tenant(store.proposals.open(ON_CLUSTER))
    tenants = {proposal.tenant for proposal in proposals if proposal.tenant in stacks}
    plan = store.plans.latest(sorted(tenants))
    edits, left_out = [], {}
    for tenant in tenants:
        stack, advice = stacks[tenant], plan.advice.get(tenant) if plan else None
        if not policy.rule_for(tenant, stack[-1].name).managed:
            left_out[tenant] = _UNMANAGED
            continue
        now = live.get(tenant, NO_QUOTA)
        raw = layered(original_of(stack, now), [layer for layer in stack if layer.state in IN_FORCE])
        sets = tuple(key for key in RESOURCES if raw[key] != now[key] or any(key in p.target.sets for p in stack))
        reasons = tuple(line for layer in stack for line in _reasons(layer, advice, policy))
        edits.append(Edit(tenant, stack[-1].name, raw, sets, reasons))
    return _settled(Patch(policy.cluster, tuple(edits), live, left_out), policy, store.history.names())


def _reasons(proposal: Proposal, advice: Advice | None, policy: Policy) -> Iterator[str]:
    if proposal.state not in IN_FORCE:
        yield f"Undoes proposal {proposal.id}: {_base(proposal.target)}. {proposal.note or ''}"
        return
    approvers = " and ".join(proposal.approvers)
    yield f"Proposal {proposal.id}, approved by {approvers}: {_base(proposal.target)}. {proposal.summary}"
    if proposal.is_temporary:
        yield "It is temporary. When it ends, `export --approved` gives the patch that takes it back."
    yield from _cautions(proposal.target, advice, policy)


def _base(target: Target) -> Target:
    return replace(target, windows=())


def _cautions(target: Target, advice: Advice | None, policy: Policy) -> Iterator[str]:
    for window in target.windows:
        yield f"Time windows cannot ship in a patch, so it does not get {window.quota} {window.span}."
    if advice and policy.cluster.platform.cuts_in_steps:
        busiest = {d: min(advice.peak[d] or 0, advice.current.limit(d)) for d in DIRECTIONS if d in target.sets}
        if any(target.quota.limit(direction) < rate / 2 for direction, rate in busiest.items()):
            yield "This is under half its peak, so it can mute clients for minutes. Apply it while they are quiet."


def _settled(patch: Patch, policy: Policy, names: Mapping[str, str | None]) -> Patch:
    """In stable order, and with no edit that an unmanaged tenant would inherit."""
    edits = {edit.tenant: edit for edit in patch.edits}
    left_out = dict(patch.left_out)
    for tenant in sorted({*names, *patch.live}):
        if policy.rule_for(tenant, names.get(tenant)).managed:
            continue
        levels = {level: patch.live.get(level, NO_QUOTA) for level in precedence(tenant)}
        for level in levels.keys() & edits.keys():
            if effective(levels | {level: edits[level].raw}, tenant) != effective(levels, tenant):
                left_out[level] = f"It would change the quota of {tenant}, which is not managed."
                del edits[level]
    return replace(patch, edits=tuple(edits[tenant] for tenant in sorted(edits)), left_out=left_out)
