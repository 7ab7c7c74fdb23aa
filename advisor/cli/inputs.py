"""Turns the shared options into the policy and the subject that an "understand" command works on."""

from pathlib import Path
from typing import TYPE_CHECKING, Literal

from advisor.cli.options import POLICY
from advisor.domain.clock import SystemClock, parse_zone
from advisor.domain.errors import InputError
from advisor.domain.quota import Resource
from advisor.domain.reading import FileHints

if TYPE_CHECKING:
    from advisor.planning.subject import Subject
    from advisor.policy.schema import Policy


def file_hints(
    direction: str | None, unit: str | None, timezone: str | None, date_order: Literal["dmy", "mdy"] | None
) -> FileHints:
    try:
        zone = parse_zone(timezone) if timezone else None
    except ValueError as error:
        raise InputError(f"--timezone: {error}.") from None
    return FileHints(Resource(direction) if direction else None, unit, zone, date_order)


def optional_policy(path: Path | None) -> "Policy | None":
    if path is None and not POLICY.exists():
        return None
    from advisor.policy.loading import load_policy

    return load_policy(path or POLICY)


def open_subject(files: list[Path] | None, hints: FileHints, database: Path) -> "Subject":
    from advisor.planning.subject import FileSubject, StoredSubject

    if files:
        from advisor.sources.files import read_files

        return FileSubject(read_files(files, hints))
    from advisor.store.database import Store

    return StoredSubject(Store.open(database), SystemClock().now())
