"""The kinds of value in a policy. The loader hands every scalar over as text, so each is read here, one way."""

import os
import re
from datetime import timedelta
from pathlib import Path
from typing import Annotated, Any, TypeVar
from zoneinfo import ZoneInfo

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PrivateAttr,
    ValidationInfo,
    WithJsonSchema,
    model_validator,
)

from advisor.domain.clock import parse_zone
from advisor.domain.errors import InputError
from advisor.domain.quota import LEAST_RATE
from advisor.domain.units import format_rate, parse_duration, parse_rate, parse_size
from advisor.domain.window import DAYS, MINUTES_IN_DAY, Day

T = TypeVar("T")

_DAY_NAMES = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_ADDRESS = re.compile(r"https?://([\w.-]+|\[[\da-fA-F]*:[\w:.%]+\])(:\d{1,5})?(/.*)?")


class Contradiction(ValueError):
    """Two values that cannot both stand. `path` leads from the section that found it to the value to blame."""

    def __init__(self, message: str, *path: str | int) -> None:
        super().__init__(message)
        self.path = path


class Section(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, use_attribute_docstrings=True, validate_default=True, allow_inf_nan=False
    )

    @model_validator(mode="before")
    @classmethod
    def _tidy_keys(cls, given: Any) -> Any:
        """`Min-Tier` is `min_tier`, and a known key with nothing after it is as good as absent.

        An unknown one is kept, to be refused: that is how YAML reads `{managed:false}` and `{match: CN=etl,O=Acme}`.
        """
        if not isinstance(given, dict):
            return given
        tidy = {tidy_key(key): value for key, value in given.items()}
        if len(tidy) < len(given):
            raise ValueError("a key is given twice, in different spellings")
        known = {field.alias or name for name, field in cls.model_fields.items()}
        return {key: value for key, value in tidy.items() if value is not None or key not in known}


def tidy_key(key: str) -> str:
    return key.strip().lower().replace("-", "_")


def _text(kind: str, pattern: str, *examples: str) -> WithJsonSchema:
    return WithJsonSchema({"type": "string", "x-kind": kind, "pattern": pattern, "examples": list(examples)})


def _rate(given: object) -> float:
    rate = parse_rate(str(given))
    if rate <= 0:
        raise ValueError("a rate must be above zero")
    return rate


def _quota_rate(rate: float) -> float:
    if rate < LEAST_RATE:
        raise ValueError(f"{format_rate(rate)} is under {format_rate(LEAST_RATE)}, the least quota that is safe")
    return rate


def _time_of_day(given: object) -> int:
    match = re.fullmatch(r"(\d{1,2}):([0-5]\d)(?::00)?\s*(?:([ap])m)?", str(given).strip().lower())
    if match and not (match[3] and int(match[1]) > 12):
        hour = int(match[1]) % 12 + 12 * (match[3] == "p") if match[3] else int(match[1])
        if (minutes := 60 * hour + int(match[2])) <= MINUTES_IN_DAY:
            return minutes
    raise ValueError(f'{given!r} is not a time of day; write one such as "06:00"')


def _day(given: object) -> object:
    word = str(given).strip().lower()
    return next((day for day, name in zip(DAYS, _DAY_NAMES, strict=True) if word[2:] and name.startswith(word)), given)


def _beside_policy(path: Path, info: ValidationInfo) -> Path:
    if "\n" in str(path) or "-----BEGIN" in str(path):  # a message about the missing file would show a private key
        raise ValueError("give the file's path, not its contents")
    folder: Path = (info.context or {}).get("folder", Path())
    return folder / os.path.expanduser(path)  # Path's own raises for an unknown user


def _holds_no_secret(address: str) -> str:
    if re.search("[@?#]", address):
        raise ValueError(
            "an address must not hold a password (@), a query (?) or a fragment (#); "
            "secrets come from the environment or from files"
        )
    return address


def _address(url: str) -> str:
    if not _ADDRESS.fullmatch(_holds_no_secret(url)):
        raise ValueError("an address starts with http:// or https://, followed by a host and any port and path")
    return url.rstrip("/")


AnyCase = BeforeValidator(lambda given: given.strip().lower() if isinstance(given, str) else given)
Rate = Annotated[float, BeforeValidator(_rate), _text("rate", r"^[\d.]+ *[A-Za-z]+(/s|ps)$", "10 MB/s")]
QuotaRate = Annotated[Rate, AfterValidator(_quota_rate)]
Size = Annotated[
    float, BeforeValidator(lambda given: parse_size(str(given))), _text("size", r"^[\d.]+ *[A-Za-z]+$", "32 MiB")
]
Duration = Annotated[
    timedelta,
    BeforeValidator(lambda given: parse_duration(str(given))),
    _text("duration", r"^([\d.]+ *[a-z]+ *)+$", "6h"),
]
TimeOfDay = Annotated[int, BeforeValidator(_time_of_day), _text("time of day", r"^\d{1,2}:\d\d$", "06:00")]
Weekday = Annotated[Day, BeforeValidator(_day)]
Zone = Annotated[
    ZoneInfo, BeforeValidator(lambda given: parse_zone(str(given))), _text("time zone", r"^[\w/+-]+$", "Europe/Berlin")
]
File = Annotated[Path, AfterValidator(_beside_policy)]  # relative to the policy's folder
Address = Annotated[str, AfterValidator(_address)]
Brokers = Annotated[str, AfterValidator(_holds_no_secret)]
Several = Annotated[tuple[T, ...], BeforeValidator(lambda given: [given] if isinstance(given, str) else given)]


class Secret(Section):
    """Where a secret is kept. The policy never holds the secret itself."""

    env: str | None = Field(None, pattern=r"^[A-Za-z_]\w*$", repr=False)
    """The environment variable that holds it."""
    file: File | None = Field(None, repr=False)
    """The file that holds it."""
    _key: str = PrivateAttr("the policy")  # messages show this, since `env` or `file` may be the secret, mistyped

    @model_validator(mode="before")
    @classmethod
    def _not_inline(cls, given: Any) -> Any:
        if isinstance(given, str):
            raise ValueError("a secret does not belong in the policy; write {env: NAME} or {file: PATH}")
        return given

    @model_validator(mode="after")
    def _one_place(self) -> "Secret":
        if (self.env is None) == (self.file is None):
            raise ValueError("give one of env and file")
        return self

    def read(self) -> str:
        if self.file:
            try:
                return self.file.read_text(encoding="utf-8-sig").strip()
            except OSError as error:
                raise InputError(f"Cannot read the file named by {self._key}: {error.strerror}.") from None
            except ValueError:
                raise InputError(f"The file named by {self._key} is not text in UTF-8; save it as UTF-8.") from None
        if not (secret := os.environ.get(self.env or "", "").strip()):
            raise InputError(f"The environment variable named by {self._key} is not set.")
        return secret


def name_secrets(section: Section, prefix: str = "") -> None:
    """Tells each secret its key in the policy."""
    for name, value in section:
        if isinstance(value, Secret):
            value._key = prefix + name + ("" if name in section.model_fields_set else f" ({value.env} by default)")
        elif isinstance(value, Section):
            name_secrets(value, f"{prefix}{name}.")
