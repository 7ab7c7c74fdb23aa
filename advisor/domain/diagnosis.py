"""One line of what `check` reports."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True, slots=True)
class Diagnosis:
    subject: str  # such as "brokers" or "per-user metrics"
    state: Literal["ok", "warning", "failed"]
    detail: str
    fix: str = ""  # may run to several lines, with commands to paste
