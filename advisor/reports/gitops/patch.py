"""What every format is given and gives back. Names and reasons are untrusted text."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from textwrap import wrap

from advisor.domain.platform import BrokerSettings
from advisor.domain.quota import Quota, Resource
from advisor.domain.tenant import printable
from advisor.policy.cluster import ClusterSection


@dataclass(frozen=True, slots=True)
class Edit:
    tenant: str
    name: str | None  # display name
    raw: Quota  # the whole entry, as it should end up
    sets: tuple[Resource, ...]  # the keys to set or remove; the others stay as they are
    reasons: tuple[str, ...]

    @property
    def title(self) -> str:
        return f"{self.tenant} ({self.name})" if self.name else self.tenant

    def explained(self, *more: str) -> str:
        return comment(self.title, *self.reasons, *more)


@dataclass(frozen=True, slots=True)
class Patch:
    cluster: ClusterSection
    edits: tuple[Edit, ...]  # by tenant, defaults last
    live: Mapping[str, Quota]  # raw, as last seen; empty when working from files
    left_out: Mapping[str, str] = field(default_factory=dict)  # why, by tenant
    notes: tuple[str, ...] = ()
    settings: BrokerSettings | None = None  # the brokers', as last seen; None when not known


@dataclass(frozen=True, slots=True)
class Rendered:
    text: str
    unfit: Mapping[str, str]  # why this format cannot express an edit, by tenant


Renderer = Callable[[Patch], Rendered]


def comment(*paragraphs: str) -> str:
    """For HCL, YAML and the shell alike. No name can end the line and so get out of the comment."""
    lines = (line for text in paragraphs for line in wrap(printable(text), 110, break_on_hyphens=False))
    return "".join(f"# {line}\n" for line in lines)


def heading(patch: Patch, *usage: str) -> str:
    notes = list(patch.notes)
    if patch.settings and (plugin := patch.settings.quota_plugin) and not patch.cluster.plugin_honours_quotas:
        notes.append(f"The plugin {plugin} decides each client's limit, so these quotas may bind nobody.")
    return comment(f"Quotas for {patch.cluster.name}, from quota-advisor.", *usage, *notes)


def assemble(patch: Patch, head: str, blocks: list[str], unfit: Mapping[str, str]) -> Rendered:
    absent = sorted({**patch.left_out, **unfit}.items())
    tail = comment(*(f"Left out: {tenant}. {why}" for tenant, why in absent))
    return Rendered("\n".join(filter(None, [head, *(blocks or [comment("There is nothing to change.")]), tail])), unfit)


def number(amount: float) -> str:
    """With no exponent, and no point unless it has a fraction."""
    return f"{amount:f}".rstrip("0").rstrip(".")
