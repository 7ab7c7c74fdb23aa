"""What a person tells us of a history file that does not say it itself."""

from dataclasses import dataclass
from datetime import tzinfo
from typing import Literal

from advisor.domain.quota import Resource


@dataclass(frozen=True, slots=True)
class FileHints:
    direction: Resource | None = None
    unit: str | None = None
    timezone: tzinfo | None = None
    date_order: Literal["dmy", "mdy"] | None = None
