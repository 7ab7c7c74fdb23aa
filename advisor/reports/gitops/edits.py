"""Works out a patch from a plan's targets or from proposals, in the cluster's raw values."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from advisor.advice.bystanders import Bystanders
from advisor.advice.floors import loss_warning
from advisor.advice.wording import some_of
from advisor.domain.plan import Advice, Plan
from advisor.domain.progress import Progress, unwatched
from advisor.domain.proposal import IN_FORCE, ON_CLUSTER, Proposal, by_tenant, layered, original_of
from advisor.domain.quota import DIRECTIONS, NO_QUOTA, RESOURCES, Quota, Spread, effective
from advisor.domain.target import Target
from advisor.domain.tenant import DEFAULT_TENANT, Entity
from advisor.planning.standing import InForce
from advisor.policy.schema import Policy
from advisor.reports.gitops.patch import Edit, Patch
from advisor.store.database import Store
from advisor.store.facts import HEALTH

if TYPE_CHECKING:
    from advisor.planning.subject import Subject

_UNMANAGED = "The policy says that it is not managed."
_NO_WINDOWS = "Time windows cannot ship in a patch, so this is planned without them. Jobs may differ from `plan`."
_NO_QUOTAS = "This comes from history files, which do not say what quotas exist."
_NO_SPREAD = "Nor do they say how tenants are spread, so where quotas are per broker, each allows the whole rate."


def patch_of_plan(subject: "Subject", policy: Policy, progress: Progress = unwatched) -> Patch:
    plan = _plan_without_windows(subject, policy, progress)
    in_force = InForce(subject.store, policy) if subject.store else None
    live = in_force.raw if in_force else {}
    spread = in_force.spread if in_force else lambda tenant, spare: Spread()
    edits: dict[str, Edit] = {}
    left_out = {}
    for advice in [*plan.advice.values(), *filter(None, [plan.default])]:
        target, tenant = advice.target, advice.target.tenant
        if not policy.rule_for(tenant, advice.name).managed:
            left_out[tenant] = _UNMANAGED
        elif not target.sets:
            left_out[tenant] = advice.summary
        else:
            converted = spread(tenant, target.spare_brokers).to_raw(target.quota)
            raw = converted.keeping(target.keep, live.get(tenant, NO_QUOTA))
            reasons = (f"{target}. {advice.summary}", *_cautions(target, advice, policy))
            edits[tenant] = Edit(tenant, advice.name, raw, target.sets, reasons)
    if DEFAULT_TENANT in edits and (squeezed := _squeezed(plan, live, edits, spread)):
        left_out[DEFAULT_TENANT] = f"It would throttle {some_of(squeezed)}. Give each a quota of its own first."
        del edits[DEFAULT_TENANT]
    names = {tenant: advice.name for tenant, advice in plan.advice.items()}
    notes = [_NO_WINDOWS] if policy.cluster.allows_windows else []
    if in_force is None:
        notes += [_NO_QUOTAS, _NO_SPREAD] if policy.cluster.platform.per_broker else [_NO_QUOTAS]
    settings = in_force.health.settings if in_force else None
    return _settled(Patch(policy.cluster, tuple(edits.values()), live, left_out, tuple(notes), settings), policy, names)


def _plan_without_windows(subject: "Subject", policy: Policy, progress: Progress) -> Plan:
    """Merely dropping a job's window would leave it with its daytime quota, and the reason beside that untrue."""
    from advisor.planning.plans import current_plan  # NumPy, which `approve` does without

    stored = subject.stored_plan(policy)
    if stored and not any(advice.target.windows for advice in stored.advice.values()):
        return stored
    fields = {name: getattr(policy, name) for name in Policy.model_fields}  # a copy would keep the old fingerprint
    fields["cluster"] = policy.cluster.model_copy(update={"windows": False})
    return current_plan(subject, Policy.model_construct(**fields), progress=progress)


def _squeezed(
    plan: Plan, live: Mapping[str, Quota], edits: Mapping[str, Edit], spread: Callable[[str, int], Spread]
) -> list[str]:
    """The tenants that would inherit a lower quota, and one under their peak."""
    after = {**live, **{tenant: edit.raw for tenant, edit in edits.items()}}

    def is_squeezed(tenant: str, peak: Quota) -> bool:
        own, old, new = after.get(tenant, NO_QUOTA), effective(live, tenant), effective(after, tenant)
        needed = {direction: (peak[direction] or 0) * spread(tenant, 1)[direction] for direction in DIRECTIONS}
        return any(own[d] is None and new.limit(d) < min(old.limit(d), needed[d]) for d in DIRECTIONS)

    return [tenant for tenant, advice in plan.advice.items() if is_squeezed(tenant, advice.peak)]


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
    names = dict.fromkeys(store.history.tenants()) | store.history.names()
    settings = health.settings if (health := store.facts.get(HEALTH)) else None
    return _settled(Patch(policy.cluster, tuple(edits), live, left_out, settings=settings), policy, names)


def _reasons(proposal: Proposal, advice: Advice | None, policy: Policy) -> Iterator[str]:
    if proposal.state not in IN_FORCE:
        yield f"Undoes proposal {proposal.id}: {_base(proposal.target)}. {proposal.note or ''}"
        return
    approvers = " and ".join(proposal.approvers)
    yield f"Proposal {proposal.id}, approved by {approvers}: {_base(proposal.target)}. {proposal.summary}"
    if proposal.note and not proposal.has_started:
        yield f"Do not merge it yet. {proposal.note}"
    if proposal.is_temporary:
        yield "It is temporary. When it ends, `export --approved` gives the patch that takes it back."
    yield from _cautions(proposal.target, advice, policy)


def _base(target: Target) -> Target:
    return replace(target, windows=())


def _cautions(target: Target, advice: Advice | None, policy: Policy) -> Iterator[str]:
    if advice and (
        warning := loss_warning(target, advice.current, advice.safe, policy.rule_for(target.tenant, advice.name))
    ):
        yield warning
    for window in target.windows:
        yield f"Time windows cannot ship in a patch, so it does not get {window.quota} {window.span}."
    if advice and policy.cluster.platform.cuts_in_steps:
        busiest = {d: min(advice.peak[d] or 0, advice.current.limit(d)) for d in DIRECTIONS if d in target.sets}
        if any(target.quota.limit(direction) < rate / 2 for direction, rate in busiest.items()):
            yield "This is under half its peak, so it can mute clients for minutes. Apply it while they are quiet."


def _settled(patch: Patch, policy: Policy, names: Mapping[str, str | None]) -> Patch:
    """In stable order, and with no edit that the advisor would refuse to write itself."""
    bystanders = Bystanders(policy, patch.live, lambda: names)
    harmful = {edit.tenant: why for edit in patch.edits if (why := bystanders.harm(edit.tenant, edit.raw))}
    edits = [edit for edit in patch.edits if edit.tenant not in harmful]
    edits.sort(key=lambda edit: (Entity.of(edit.tenant).is_default, edit.tenant))  # a default binds whoever is later
    return replace(patch, edits=tuple(edits), left_out={**patch.left_out, **harmful})
