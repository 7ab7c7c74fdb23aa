"""`confluent_kafka_client_quota` resources, one for each principal."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from hashlib import sha256

from advisor.domain.platform import VERY_LARGE_RATE
from advisor.domain.quota import DIRECTIONS, NO_QUOTA, Quota, inherited
from advisor.domain.tenant import DEFAULT_TENANT, Entity
from advisor.reports.gitops.patch import Edit, Patch, Rendered, assemble, comment, heading, number

_TYPE = "confluent_kafka_client_quota"
_UNLIMITED = Quota(VERY_LARGE_RATE, VERY_LARGE_RATE)
_VARIABLES = 'variable "environment_id" {\n  type = string\n}\n\nvariable "cluster_id" {\n  type = string\n}\n'


def render_terraform(patch: Patch) -> Rendered:
    unfit = {edit.tenant: why for edit in patch.edits if (why := _unfit(edit))}
    edits = [edit for edit in patch.edits if edit.tenant not in unfit]
    sharing = _Sharing(patch, edits)
    blocks = [*sharing.blocks(), *(_block(patch, edit, sharing) for edit in edits)]
    if blocks and not patch.cluster.confluent:
        blocks.insert(0, _VARIABLES)
    usage = "Merge these resources into your configuration, and keep those of principals that are not here."
    return assemble(patch, heading(patch, usage, "Rates are cluster-wide bytes per second."), blocks, unfit)


class _Sharing:
    """The members of each shared quota, before and after the patch. A principal can be in only one quota."""

    def __init__(self, patch: Patch, edits: Sequence[Edit]) -> None:
        self._patch = patch
        self._before: dict[str, set[str]] = defaultdict(set)
        for tenant, raw in patch.live.items():
            if raw.shared_in:
                self._before[raw.shared_in].add(tenant)
        self._after = {id: set(members) for id, members in self._before.items()}
        self._rates = {id: patch.live[min(members)] for id, members in self._before.items()}
        self.homes: dict[str, str] = {}  # the shared quota in which an edited principal ends up
        for edit in edits:
            old, rates = self.origin(edit.tenant), _rates(patch, edit)
            if old:
                self._after[old].remove(edit.tenant)
            if home := next((id for id in (edit.raw.shared_in, old) if id and self._rates.get(id) == rates), None):
                self._after[home].add(edit.tenant)
                self.homes[edit.tenant] = home

    def origin(self, tenant: str) -> str | None:
        return self._patch.live.get(tenant, NO_QUOTA).shared_in

    def survives(self, id: str) -> bool:
        return bool(self._after[id])

    def blocks(self) -> Iterator[str]:
        for id, members in sorted(self._after.items()):
            if not members:
                yield comment(f"Every member leaves the shared quota {id}. Delete its resource, and apply that first.")
            elif members != self._before[id]:
                yield self._with_members(id, members)

    def _with_members(self, id: str, members: set[str]) -> str:
        moves = [f"{tenant} leaves" for tenant in sorted(self._before[id] - members)]
        moves += [f"{tenant} returns" for tenant in sorted(members - self._before[id])]
        why = comment(
            f"The shared quota {id} keeps its rates; {', '.join(moves)}.",
            "If you have a resource for it already, give that these principals, and point depends_on at it instead.",
        )
        adopt = f"import {{\n  to = {_TYPE}.{_label(id)}\n  id = {_string(id)}\n}}\n\n"
        keep = "lifecycle {\n    ignore_changes = [display_name, description]\n  }"
        return why + adopt + _resource(self._patch, id, id, sorted(members), self._rates[id], keep)


def _block(patch: Patch, edit: Edit, sharing: _Sharing) -> str:
    tenant, rates, origin = edit.tenant, _rates(patch, edit), sharing.origin(edit.tenant)
    has_own = tenant in patch.live and not origin
    if home := sharing.homes.get(tenant):
        first = " Delete the resource of its own quota, and apply that first." if has_own else ""
        return edit.explained(f"It has these rates as a member of {home}.{first}")
    if rates == NO_QUOTA:
        return edit.explained("Delete the resource of its quota." if has_own else "It needs no resource.")
    notes = [
        f"A quota needs both rates, so {number(VERY_LARGE_RATE)} stands for unlimited {direction}."
        for direction in DIRECTIONS
        if rates[direction] == VERY_LARGE_RATE
    ]
    if has_own:
        notes.append("It has a quota already. Put this throughput in that resource, or import it under this name.")
    after = f"depends_on = [{_TYPE}.{_label(origin)}]" if origin and sharing.survives(origin) else None
    return edit.explained(*notes) + _resource(patch, tenant, f"quota-advisor {tenant}", [tenant], rates, after)


def _rates(patch: Patch, edit: Edit) -> Quota:
    """A quota of its own replaces the default in both directions, so a direction that it keeps repeats that."""
    own = Quota(edit.raw.ingress, edit.raw.egress)
    return own if own == NO_QUOTA else own.over(inherited(patch.live, edit.tenant)).over(_UNLIMITED)


def _resource(patch: Patch, key: str, name: str, members: list[str], rates: Quota, extra: str | None) -> str:
    ids = patch.cluster.confluent
    ingress, egress = (number(rates.limit(direction)) for direction in DIRECTIONS)
    ending = f"\n  {extra}\n" if extra else ""
    return f"""\
resource "{_TYPE}" "{_label(key)}" {{
  display_name = {_string(name)}
  principals   = [{", ".join(map(_string, members))}]

  throughput {{
    ingress_byte_rate = "{ingress}"
    egress_byte_rate  = "{egress}"
  }}
  kafka_cluster {{
    id = {_string(ids.cluster) if ids else "var.cluster_id"}
  }}
  environment {{
    id = {_string(ids.environment) if ids else "var.environment_id"}
  }}
{ending}}}
"""


def _unfit(edit: Edit) -> str | None:
    if Entity.of(edit.tenant).client is not None:
        return "Confluent Cloud has quotas for principals only, not for client ids."
    if set(edit.sets).isdisjoint(DIRECTIONS):
        return "Confluent Cloud has no quota on request time."
    return None


def _label(key: str) -> str:
    """A resource's name. It depends on nothing but the id, since a new name would replace the resource."""
    if key == DEFAULT_TENANT:
        return "_default"
    if re.fullmatch(r"[A-Za-z][A-Za-z0-9_-]*", key):
        return key
    return f"_{re.sub(r'[^A-Za-z0-9]+', '_', key)[:40]}_{sha256(key.encode()).hexdigest()[:8]}"


def _string(text: str) -> str:
    """In HCL, `${` and `%{` start code even inside quotes."""

    def escaped(character: str) -> str:
        if character in '"\\':
            return "\\" + character
        return character if character.isprintable() and character not in "$%" else f"\\U{ord(character):08x}"

    return f'"{"".join(map(escaped, text))}"'
