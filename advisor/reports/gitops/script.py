"""A POSIX shell script of kafka-configs.sh commands. Running it twice does no harm."""

import shlex

from advisor.domain.quota import Resource
from advisor.domain.tenant import Default, Entity
from advisor.reports.gitops.patch import Edit, Patch, Rendered, assemble, heading, number

_KEYS = {
    Resource.INGRESS: "producer_byte_rate",
    Resource.EGRESS: "consumer_byte_rate",
    Resource.REQUEST: "request_percentage",
}
_USAGE = "Arguments go to kafka-configs.sh, as in: sh THIS --bootstrap-server HOST:PORT --command-config FILE"
_REMOVE = """\
remove() {  # Kafka refuses to remove a key that is already gone
  said=$(kafka-configs.sh "$@" 2>&1) || case $said in *"Invalid config(s)"*) ;; *) echo "$said" >&2; exit 1 ;; esac
}
"""


def render_script(patch: Patch) -> Rendered:
    unfit = {edit.tenant: "No command line can carry this name." for edit in patch.edits if _is_unspeakable(edit)}
    edits = [edit for edit in patch.edits if edit.tenant not in unfit]
    head = ["#!/bin/sh\n", heading(patch, _USAGE, "Rates are bytes per second on each broker."), "set -eu\n"]
    if not all(name.isascii() for edit in edits for _, name in _names(edit) if isinstance(name, str)):
        head.append("export LC_ALL=C.UTF-8  # or Java may garble a name\n")
    if patch.cluster.bootstrap:
        connection = ["--bootstrap-server", patch.cluster.bootstrap]
        if patch.cluster.client_properties:
            connection += ["--command-config", str(patch.cluster.client_properties)]
        head.append(f'[ "$#" -gt 0 ] || set -- {" ".join(map(_word, connection))}\n')
    if any(map(_removed, edits)):
        head.append(_REMOVE)
    return assemble(patch, "".join(head), [edit.explained() + _command(edit) for edit in edits], unfit)


def _command(edit: Edit) -> str:
    entity = " ".join(
        f"--entity-type {kind} " + ("--entity-default" if name is Default.ANY else f"--entity-name {_word(name)}")
        for kind, name in _names(edit)
    )
    added = ",".join(f"{_KEYS[key]}={number(edit.raw.limit(key))}" for key in edit.sets if edit.raw[key] is not None)
    lines = [f'kafka-configs.sh "$@" --alter {entity} \\\n  --add-config {added}\n'] if added else []
    return "".join(lines + [f'remove "$@" --alter {entity} --delete-config {key}\n' for key in _removed(edit)])


def _removed(edit: Edit) -> list[str]:
    return [_KEYS[key] for key in edit.sets if edit.raw[key] is None]


def _names(edit: Edit) -> list[tuple[str, str | Default]]:
    entity = Entity.of(edit.tenant)
    return [(kind, name) for kind, name in (("users", entity.user), ("clients", entity.client)) if name is not None]


def _is_unspeakable(edit: Edit) -> bool:
    """To kafka-configs.sh an empty name means the default. The shell drops a NUL, and a newline at the end."""
    names = (name for _, name in _names(edit) if isinstance(name, str))
    return any(not name or "\0" in name or name.endswith("\n") for name in names)


def _word(text: str) -> str:
    """One word of the shell, with no character in it that a terminal or a reviewer would miss."""
    if text.isprintable():
        return shlex.quote(text)
    octets = "".join(
        chr(byte) if chr(byte).isascii() and chr(byte).isalnum() else f"\\{byte:03o}" for byte in text.encode()
    )
    return f"\"$(printf '{octets}')\""
