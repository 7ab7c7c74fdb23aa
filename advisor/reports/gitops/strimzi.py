"""Merge patches for Strimzi's `KafkaUser` resources, and for the `Kafka` resource, which holds the default quota."""

import re
from collections import Counter

import yaml

from advisor.domain.platform import STRIMZI_KEYS, BrokerSettings
from advisor.domain.tenant import DEFAULT_TENANT, Entity
from advisor.reports.gitops.patch import Edit, Patch, Rendered, assemble, heading

API_VERSION = "kafka.strimzi.io/v1"
_LARGEST = 2**31 - 1
_OBJECT_NAME = re.compile(r"(?=.{1,253}$)[a-z0-9]([a-z0-9-]*[a-z0-9])?(\.[a-z0-9]([a-z0-9-]*[a-z0-9])?)*")


def render_strimzi(patch: Patch) -> Rendered:
    claims = Counter(_user(edit) for edit in patch.edits)
    unfit = {edit.tenant: why for edit in patch.edits if (why := _unfit(patch, edit, claims))}
    blocks = [f"---\n{edit.explained()}{_document(patch, edit)}" for edit in patch.edits if edit.tenant not in unfit]
    usage = "These are patches, not whole resources: list this file under `patches` in a kustomization, or merge it."
    units = "Rates are bytes per second on each broker, and null removes a key."
    return assemble(patch, heading(patch, usage, units), blocks, unfit)


def _document(patch: Patch, edit: Edit) -> str:
    quotas = {STRIMZI_KEYS[key]: None if edit.raw[key] is None else int(edit.raw.limit(key)) for key in edit.sets}
    spec: dict[str, object] = {"quotas": quotas}
    kind, name = "KafkaUser", _user(edit)
    if edit.tenant == DEFAULT_TENANT:
        kind, name, spec = "Kafka", patch.cluster.name, {"kafka": {"quotas": {"type": "kafka", **quotas}}}
    document = {"apiVersion": API_VERSION, "kind": kind, "metadata": {"name": _Quoted(name)}, "spec": spec}
    return yaml.dump(document, Dumper=_Dumper, sort_keys=False)


class _Quoted(str):
    """Kubernetes reads a bare `y` or `1e3` as no string, though PyYAML does."""


class _Dumper(yaml.SafeDumper):
    pass


_Dumper.add_representer(_Quoted, lambda dumper, text: dumper.represent_scalar("tag:yaml.org,2002:str", text, '"'))


def _user(edit: Edit) -> str:
    return edit.tenant.removeprefix("CN=")  # Strimzi's TLS users


def _may_replace_plugin(settings: BrokerSettings | None, default: Edit) -> str | None:
    """The Kafka resource has one `quotas` section, for either the default quota or the plugin."""
    danger = "A default's `type: kafka` would replace `type: strimzi`, and switch that plugin's disk protection off."
    if settings is None:
        return (
            f"The brokers' settings are not known. {danger} Export again once `quota-advisor run` has read them. Or, "
            f"if the Kafka resource has no plugin, set {default.raw} for each broker in its spec.kafka.quotas."
        )
    if plugin := settings.quota_plugin:
        return f"The brokers use the plugin {plugin}. {danger} Set limits in the plugin's own settings instead."
    return None


def _unfit(patch: Patch, edit: Edit, claims: Counter[str]) -> str | None:
    if edit.tenant == DEFAULT_TENANT and (why := _may_replace_plugin(patch.settings, edit)):
        return why
    if Entity.of(edit.tenant).client is not None:
        return "Strimzi has no quotas for client ids."
    if edit.tenant != DEFAULT_TENANT and not _OBJECT_NAME.fullmatch(_user(edit)):
        return "No KafkaUser can have this name. Use --format script, and STRIMZI_IGNORED_USERS_PATTERN to spare it."
    if claims[_user(edit)] > 1:
        return f"Two principals would share the KafkaUser {_user(edit)}. Mark the one it is not as `managed: false`."
    amounts = (edit.raw[key] or 0 for key in edit.sets)
    if any(amount > _LARGEST or amount % 1 for amount in amounts):
        return f"Strimzi takes only whole numbers up to {_LARGEST:,}."
    return None
