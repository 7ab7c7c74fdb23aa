"""Rates, sizes, durations and counts, as people write and read them."""

import re
from datetime import timedelta
from math import ceil, floor, log10

MB = 1e6

_PREFIXES = {"": 1, "k": 1e3, "m": 1e6, "g": 1e9, "t": 1e12, "ki": 2**10, "mi": 2**20, "gi": 2**30, "ti": 2**40}
_UNIT = re.compile(r"(?P<prefix>[kmgt]i?)?(?P<base>bytes?|bits?|b) ?(?:/ ?s(?:ec(?:ond)?)?|ps)", re.IGNORECASE)
_RATE = re.compile(r"(?P<number>\d+(?:\.\d+)?|\.\d+)\s*(?P<unit>[^\d\s.,].*)?")
_SIZE = re.compile(r"(?P<number>\d{1,15}(?:\.\d+)?)\s*(?P<prefix>[kmgt]i?)?b(?:ytes?)?", re.IGNORECASE)
_SECONDS = {"second": 1, "minute": 60, "hour": 3600, "day": 86400, "week": 604800}
_DURATION_PART = (
    r"(\d{1,9}(?:\.\d+)?)\s*(s(?:ec(?:ond)?s?)?|m(?:in(?:ute)?s?)?|h(?:(?:ou)?rs?)?|d(?:ays?)?|w(?:eeks?)?)\s*"
)
_LONGEST = timedelta(days=3650)


def parse_unit(text: str) -> float:
    """Bytes per second in one of this unit. `MB/s` is bytes and `Mb/s` is bits, so `mb/s` is refused."""
    match = _UNIT.fullmatch(text.strip())
    if not match:
        raise ValueError(f"{text!r} is not a unit of rate; use one such as MB/s, MiB/s or Mbit/s")
    prefix, base = match["prefix"] or "", match["base"]
    if base == "b" and prefix[:1] in ("m", "g", "t"):
        size = prefix.capitalize()
        raise ValueError(f"{text!r} could be bytes or bits; write {size}B/s or {size}bit/s")
    is_bits = base == "b" or base.lower().startswith("bit")
    return _PREFIXES[prefix.lower()] / (8 if is_bits else 1)


def parse_rate(text: str) -> float:
    """Bytes per second in a rate such as `10 MB/s`."""
    match = _RATE.fullmatch(text.strip())
    if not match:
        raise ValueError(f"{text!r} is not a rate; write one such as 2.5 MB/s, with a point and no separators")
    if not match["unit"]:
        raise ValueError(f"{text.strip()} needs a unit, such as MB/s, MiB/s or Mbit/s")
    rate = float(match["number"]) * parse_unit(match["unit"])
    if rate >= 2**53:  # Kafka carries quotas as doubles
        raise ValueError(f"{text!r} is more than a quota can hold")
    return rate


def format_rate(rate: float | None) -> str:
    if rate is None:
        return "unlimited"
    for unit, size in (("TB/s", 1e12), ("GB/s", 1e9), ("MB/s", 1e6), ("kB/s", 1e3)):
        if rate >= 0.9995 * size:
            return f"{float(f'{rate / size:.3g}'):g} {unit}"
    return f"{rate:.0f} B/s"


def parse_size(text: str) -> float:
    """Bytes in a size such as `32 MiB`."""
    match = _SIZE.fullmatch(text.strip())
    if not match:
        raise ValueError(f"{text!r} is not a size; write one such as 32 MiB or 1.5 GB")
    return float(match["number"]) * _PREFIXES[(match["prefix"] or "").lower()]


def format_size(size: float) -> str:
    return format_rate(size).removesuffix("/s")


def parse_duration(text: str) -> timedelta:
    """A length of time such as `90s`, `4h`, `1h30m` or `7 days`."""
    lowered = text.strip().lower()
    if not re.fullmatch(f"(?:{_DURATION_PART})+", lowered):
        raise ValueError(f"{text!r} is not a length of time; write one such as 90s, 15m, 4h or 7d")
    if re.search(r"\d\s*M$", text.strip()) and "h" not in lowered:
        raise ValueError(f"{text!r} could be minutes or months; write one such as 15m or 30d")
    sizes = {name[0]: size for name, size in _SECONDS.items()}
    seconds = sum(float(number) * sizes[unit[0]] for number, unit in re.findall(_DURATION_PART, lowered))
    if seconds > _LONGEST.total_seconds():
        raise ValueError(f"{text!r} is longer than ten years")
    return timedelta(seconds=seconds)


def format_duration(length: timedelta) -> str:
    """In the largest unit that loses little: `45 seconds`, `90 minutes`, `6 hours`, `28 days`."""
    seconds = length.total_seconds()
    for name in ("day", "hour", "minute"):
        size = _SECONDS[name]
        if seconds >= 2 * size or seconds == size:
            return count(round(seconds / size), name)
    return count(round(seconds), "second")


def round_up(amount: float, figures: int) -> float:
    """To so many significant figures, and to a whole number."""
    unit = 10.0 ** max(floor(log10(amount)) + 1 - figures, 0)
    return ceil(amount / unit - 1e-9) * unit


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
