"""The `init` command."""

import json
import re
import shlex
from pathlib import Path
from typing import Annotated, Literal

from typer import Option

from advisor.cli.options import POLICY, PolicyFile
from advisor.domain.errors import InputError

Kind = Literal["kafka", "google-managed", "confluent-cloud"]


def init(
    policy: PolicyFile = POLICY,
    name: Annotated[str, Option(help="What to call the cluster.")] = "my-cluster",
    kind: Annotated[
        Kind | None,
        Option(case_sensitive=False, help="The platform; kafka if brokers are given, else history files alone."),
    ] = None,
    bootstrap: Annotated[str | None, Option(help="Brokers as host:port, separated by commas.")] = None,
    client_properties: Annotated[Path | None, Option(help="The file that kafka-configs.sh takes.")] = None,
    prometheus: Annotated[str | None, Option(help="The address of the Prometheus that scrapes the brokers.")] = None,
) -> None:
    """Write a commented policy to start from, in advise mode. It never overwrites a file."""
    from advisor.clusters.kafka.connection import parse_addresses
    from advisor.policy.loading import parse_policy
    from advisor.reports.terminal import say

    has_brokers = bool(bootstrap or client_properties)
    kind = kind or ("kafka" if has_brokers else None)
    if kind == "confluent-cloud" and has_brokers:
        raise InputError("Confluent Cloud is reached through its API; leave out --bootstrap and --client-properties.")
    if kind in ("kafka", "google-managed") and not has_brokers:
        raise InputError(f"--kind {kind} needs --bootstrap HOST:PORT, or --client-properties FILE.")
    if bootstrap:
        parse_addresses(bootstrap)
    properties = _as_seen_from(policy, client_properties) if client_properties else None
    text = _render(name=name, kind=kind, bootstrap=bootstrap, client_properties=properties, prometheus=prometheus)
    try:
        parse_policy(text, policy)
    except InputError as error:
        raise InputError(f"These options make no valid policy, so none was written.\n{error}") from None
    _create(policy, text)

    say(f"Wrote {policy}. Next:")
    option = "" if policy == POLICY else f" --policy {shlex.quote(str(policy))}"
    steps = ["Set your tiers and time zone in it" + (", and replace each CHANGEME." if "CHANGEME" in text else ".")]
    if kind or prometheus:
        steps += [f"quota-advisor check{option}", f"quota-advisor run{option}"]
    else:
        steps += [f"quota-advisor plan{option} --history usage.csv"]
    for number, step in enumerate(steps, 1):
        say(f"  {number}. {step}")


def _as_seen_from(policy: Path, file: Path) -> str:
    """A policy's paths start from its own folder."""
    folder, file = policy.absolute().parent, file.absolute()
    return str(file.relative_to(folder) if file.is_relative_to(folder) else file)


def _render(**values: str | None) -> str:
    from jinja2 import Environment, PackageLoader

    environment = Environment(loader=PackageLoader(__package__, ""), trim_blocks=True, keep_trailing_newline=True)
    environment.filters["scalar"] = _scalar
    return environment.get_template("starter.yaml.j2").render(values)


def _scalar(text: str) -> str:
    is_plain = re.fullmatch(r"[\w/][\w./:,-]*[\w/]", text) and text != "null"
    return text if is_plain else json.dumps(text, ensure_ascii=False)


def _create(path: Path, text: str) -> None:
    try:
        with path.open("x", encoding="utf-8") as file:
            file.write(text)
    except FileExistsError:
        raise InputError(f"{path} already exists, and was left as it is. Name another file with --policy.") from None
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from None
