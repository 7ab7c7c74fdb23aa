"""Writes the references that come from the code. `make docs` runs it, and a test fails if they are out of date."""

import inspect
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from typer import Context
from typer.main import get_command

from advisor.cli.app import app
from advisor.policy.schema import Policy

ROOT = Path(__file__).parents[1]
NOTICE = "<!-- Written by `make docs`. Edit the docstrings that it comes from. -->"

COMMANDS_INTRO = """\
Results go to standard output; progress and logs go to standard error. The exit status is 0 on success, 1 on
failure and 2 on bad usage or input. `quota-advisor --install-completion` sets up completion for your shell.

Commands find the policy at `policy.yaml` and the database at `quota-advisor.db`. `--policy` and `--database`, or
`QUOTA_ADVISOR_POLICY` and `QUOTA_ADVISOR_DATABASE`, name others. With `--history FILE`, a command needs no cluster
and no database, writes no state, and takes the end of the file as "now"."""

POLICY_INTRO = """\
One YAML file describes one cluster. Only `cluster.name` and `tiers` are required. An unknown key, a rate with no
unit or a contradiction is an error that gives its line. [`policies/`](../policies) has ready files, and the JSON
Schema for editors.

| Kind | Written as |
|---|---|
| rate | `10 MB/s`, `8 MiB/s` or `80 Mbit/s`. Byte rates are cluster-wide, and no quota is under 1 MB/s |
| duration | `90s`, `15m`, `1h30m` or `7d` |
| time of day | `"06:00"`, in the policy's time zone |
| secret | `{env: NAME}` or `{file: PATH}`, never the secret itself |
| path | Relative to the policy's folder |"""


def command_reference() -> str:
    lines = ["# Commands", "", NOTICE, "", COMMANDS_INTRO]
    for name, command in get_command(app).commands.items():
        lines += ["", f"## {name}", "", inspect.cleandoc(command.help), "", "| Takes | Meaning |", "|---|---|"]
        for parameter in command.params:
            usage, meaning = parameter.get_help_record(Context(command))
            lines.append(_row(f"`{usage}`", meaning))
    return "\n".join(lines) + "\n"


def policy_reference(schema: dict[str, Any]) -> str:
    return "\n".join(["# The policy", "", NOTICE, "", POLICY_INTRO, *_section("", schema, schema["$defs"])]) + "\n"


def _section(path: str, section: dict[str, Any], definitions: dict[str, Any]) -> Iterator[str]:
    yield from (
        "",
        f"## {f'`{path}`' if path else 'Top level'}",
        "",
        "| Key | Kind | Default | Meaning |",
        "|---|---|---|---|",
    )
    nested = []
    for key, field in section["properties"].items():
        kind, inner = _kind(field, definitions)
        default = field.get("default")
        shown = "" if default in (None, []) or isinstance(default, dict) else f"`{json.dumps(default).strip(chr(34))}`"
        if kind == "secret" and default:
            shown = f"`{{env: {default['env']}}}`"
        yield _row(f"`{key}`", kind, "required" if key in section.get("required", ()) else shown, field["description"])
        if inner:
            suffix = "[]" if kind.startswith("list") else ".NAME" if kind.startswith("names") else ""
            nested.append((f"{path}.{key}{suffix}".lstrip("."), inner))
    for inner_path, inner in nested:
        yield from _section(inner_path, inner, definitions)


def _kind(field: dict[str, Any], definitions: dict[str, Any]) -> tuple[str, dict[str, Any] | None]:
    """A few words for it, and the section that it holds, if any."""
    field = field.get("anyOf", [field])[0]
    if "$ref" in field:
        field = definitions[field["$ref"].rpartition("/")[2]]
    if "enum" in field:
        return ", ".join(f"`{choice}`" for choice in field["enum"]), None
    if "properties" in field:
        return ("secret", None) if field["title"] == "Secret" else ("section", field)
    for key, words in (("items", "list of"), ("additionalProperties", "names, each with")):
        if isinstance(field.get(key), dict):
            kind, inner = _kind(field[key], definitions)
            return f"{words} {kind}", inner
    plain = {"string": "text", "integer": "whole number", "boolean": "true or false"}
    return field.get("x-kind") or field.get("format") or plain.get(field["type"], field["type"]), None


def _row(*cells: str) -> str:
    return "| " + " | ".join(" ".join(cell.split()).replace("|", "\\|") for cell in cells) + " |"


def generated() -> dict[Path, str]:
    schema = Policy.model_json_schema()
    return {
        ROOT / "docs/commands.md": command_reference(),
        ROOT / "docs/policy.md": policy_reference(schema),
        ROOT / "policies/policy.schema.json": json.dumps(schema, indent=2) + "\n",
    }


if __name__ == "__main__":
    for path, text in generated().items():
        path.write_text(text, encoding="utf-8")
