"""Reads what a person wants to try in a replay: single quotas, a capacity, or a whole plan from a file."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from pydantic import BaseModel, PositiveFloat, ValidationError

from advisor.domain.errors import InputError
from advisor.domain.limits import MAX_REPLY_BYTES
from advisor.domain.quota import DIRECTIONS, RESOURCES, Quota, Resource
from advisor.domain.target import Target
from advisor.domain.units import parse_rate
from advisor.domain.window import Span, Window
from advisor.policy.schema import Policy
from advisor.policy.values import TimeOfDay, Weekday


def parse_setting(text: str, policy: Policy, earlier: Mapping[str, Target]) -> Target:
    """`TENANT=QUOTA`. What it does not set stays as an `earlier` target has it, or else as it is."""
    tenant, _, wanted = (part.strip() for part in text.rpartition("="))  # a tenant's id may hold `=` too
    if not tenant or not wanted:
        raise InputError(f"--set {text}: write TENANT=QUOTA, such as etl=40MB/s, etl=ingress:40MB/s or etl=gold.")
    if wanted in policy.ladder:
        return Target(tenant, policy.ladder[wanted], wanted)
    if wanted.isidentifier() and wanted.lower() != "unlimited":
        raise InputError(f"--set {text}: there is no tier {wanted}; the tiers are {', '.join(policy.ladder)}.")
    before = earlier.get(tenant)
    amounts = {resource: before.quota[resource] for resource in before.sets} if before else {}
    for part in wanted.split(","):
        amounts |= _amounts(part, f"--set {text}")
    return Target(tenant, Quota.build(amounts.get), keep=tuple(r for r in RESOURCES if r not in amounts))


def parse_capacity(texts: Sequence[str]) -> Quota:
    amounts: dict[Resource, float | None] = {}
    for text in texts:
        for part in text.split(","):
            amounts |= _amounts(part, f"--capacity {text}")
    if None in amounts.values():
        raise InputError("--capacity needs a rate, such as ingress=400MB/s.")
    return Quota.build(amounts.get)


def _amounts(text: str, option: str) -> dict[Resource, float | None]:
    """`ingress:40MB/s` or `ingress=40MB/s`. With no resource named, both directions."""
    *named, amount = (part.strip() for part in re.split("[:=]", text, maxsplit=1))
    if named and named[0].lower() not in RESOURCES:
        raise InputError(f"{option}: {named[0]} is not one of {', '.join(RESOURCES)}.")
    resources = (Resource(named[0].lower()),) if named else DIRECTIONS
    if amount.lower() == "unlimited":
        return dict.fromkeys(resources)
    try:
        number = float(amount.removesuffix("%")) if Resource.REQUEST in resources else parse_rate(amount)
    except ValueError as error:
        raise InputError(f"{option}: {error}.") from None
    if not number > 0:
        raise InputError(f"{option}: it must be above zero.")
    return dict.fromkeys(resources, number)


class _Rates(BaseModel):
    ingress: PositiveFloat | None = None
    egress: PositiveFloat | None = None
    request_percentage: PositiveFloat | None = None

    @property
    def quota(self) -> Quota:
        return Quota(self.ingress, self.egress, self.request_percentage)


class _Window(_Rates):
    start: TimeOfDay
    end: TimeOfDay
    days: tuple[Weekday, ...] = ()


class _Target(_Rates):
    principal: str
    tier: str | None = None
    windows: tuple[_Window, ...] = ()
    keep: tuple[Resource, ...] = ()


class _Plan(BaseModel):
    targets: tuple[_Target, ...]


def read_targets(path: Path) -> dict[str, Target]:
    """From what `plan --format json` prints."""
    try:
        with path.open("rb") as file:
            plan = _Plan.model_validate_json(file.read(MAX_REPLY_BYTES))
    except OSError as error:
        raise InputError(f"Cannot read the plan {path}: {error.strerror}.") from None
    except ValidationError as error:
        first = error.errors()[0]
        place = "".join(f"{part}: " for part in first["loc"])
        raise InputError(f"{path} is not what `plan --format json` prints: {place}{first['msg']}.") from None
    return {
        given.principal: Target(
            given.principal,
            given.quota,
            given.tier,
            tuple(Window(Span(window.start, window.end, window.days), window.quota) for window in given.windows),
            given.keep,
        )
        for given in plan.targets
    }
