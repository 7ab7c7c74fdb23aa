"""Domain values as JSON, for the columns that nothing is searched by."""

from functools import cache
from typing import Any, TypeVar

from pydantic import TypeAdapter

T = TypeVar("T")


@cache
def _adapter(kind: type) -> TypeAdapter[Any]:
    return TypeAdapter(kind)


def encode(value: object) -> bytes:
    return _adapter(type(value)).dump_json(value)  # type: ignore[arg-type]


def decode(kind: type[T], body: bytes) -> T:
    value: T = _adapter(kind).validate_json(body)  # type: ignore[arg-type]
    return value
