"""Domain values as JSON, for the columns that nothing is searched by."""

from functools import cache
from typing import Any, TypeVar

from pydantic import TypeAdapter

from advisor.domain.errors import DamagedDatabase

T = TypeVar("T")


@cache
def _adapter(kind: type) -> TypeAdapter[Any]:
    return TypeAdapter(kind)


def encode(value: object) -> bytes:
    return _adapter(type(value)).dump_json(value)  # type: ignore[arg-type]


def decode(kind: type[T], body: bytes) -> T:
    adapter = _adapter(kind)  # type: ignore[arg-type]
    try:
        value: T = adapter.validate_json(body)
    except (ValueError, TypeError):
        raise DamagedDatabase(f"a stored {kind.__name__.lstrip('_').lower()} cannot be read") from None
    return value
