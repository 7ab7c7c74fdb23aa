"""A POSIX shell script of kafka-configs.sh commands. Running it twice does no harm."""

import shlex

from advisor.domain.platform import KAFKA_KEYS
from advisor.domain.quota import NO_QUOTA
from advisor.domain.tenant import Default, Entity
from advisor.reports.gitops.patch import Edit, Patch, Rendered, assemble, comment, heading, number

_USAGE = "Arguments go to kafka-configs.sh, as in: sh THIS --bootstrap-server HOST:PORT --command-config FILE"
_UNLESS_DONE = """\
unless_done() {  # Kafka refuses to remove a key that is gone, as it is on a second run
  said=$("$@" 2>&1) || case $said in *"Invalid config(s)"*) ;; *) printf '%s\\n' "$said" >&2; exit 1 ;; esac
  printf '%s\\n' "$said"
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
    if any(_removed(patch, edit) for edit in edits):
        head.append(_UNLESS_DONE)
    return assemble(patch, "".join(head), [edit.explained() + _command(patch, edit) for edit in edits], unfit)


def _command(patch: Patch, edit: Edit) -> str:
    """One call for each tenant, so that the daemon never sees half an edit and takes it for drift."""
    entity = " ".join(
        f"--entity-type {kind} " + ("--entity-default" if name is Default.ANY else f"--entity-name {_word(name)}")
        for kind, name in _names(edit)
    )
    added = ",".join(
        f"{KAFKA_KEYS[key]}={number(edit.raw.limit(key))}" for key in edit.sets if edit.raw[key] is not None
    )
    removed = _removed(patch, edit)
    changes = [f"{option} {keys}" for option, keys in (("--add-config", added), ("--delete-config", removed)) if keys]
    if not changes:
        return comment("It has no quota to remove.")
    return f'{"unless_done " if removed else ""}kafka-configs.sh "$@" --alter {entity} \\\n  {" ".join(changes)}\n'


def _removed(patch: Patch, edit: Edit) -> str:
    live = patch.live.get(edit.tenant, NO_QUOTA)
    return ",".join(KAFKA_KEYS[key] for key in edit.sets if edit.raw[key] is None and live[key] is not None)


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
