"""What the columns of a table are for."""

import logging
import re
from collections.abc import Sequence
from dataclasses import dataclass

from advisor.domain.quota import DIRECTIONS
from advisor.domain.units import parse_unit
from advisor.sources.files.labels import BROKERS, CLIENTS, PRINCIPALS, tidy_label
from advisor.sources.files.measures import BYTES_PER_SECOND, Measure, Unit
from advisor.sources.files.readings import Mistake, excerpt

log = logging.getLogger(__name__)

LEGENDS = ("series", "metric")
TAGS = "group"

_TIMES = ("timestamp", "time", "datetime", "date_time", "date", "label")  # CloudWatch's times stand under Label
_NAMING = (*PRINCIPALS, *LEGENDS, TAGS, *CLIENTS)
_DIVIDING = (*CLIENTS, *BROKERS, "topic", "partition", "direction", "query", "metric", "unit")
_MEASURES: dict[str, Measure | None] = {
    "value": None,
    **{str(direction): Measure(direction) for direction in DIRECTIONS},
    **{f"{direction}_throttle{end}": Measure(direction, True) for direction in DIRECTIONS for end in ("", "_ms")},
}
_NOTED = re.compile(r"(?P<name>[^(\[]*)[(\[](?P<note>.*)[)\]]\s*")


@dataclass(frozen=True, slots=True)
class ValueColumn:
    index: int
    title: str
    measure: Measure | None = None
    unit: Unit | None = None


@dataclass(frozen=True, slots=True)
class Header:
    time: int
    labels: dict[str, int]  # the first names the tenant; a wide table has none
    values: list[ValueColumn]
    in_utc: bool

    @property
    def is_plain(self) -> bool:
        return "principal" in self.labels


def time_column(titles: Sequence[str]) -> int | None:
    names = [_split(title)[0] for title in titles]
    return next((names.index(name) for name in _TIMES if name in names), None)


def read_header(titles: Sequence[str]) -> Header:
    time = time_column(titles)
    if time is None:
        raise Mistake(f"no column is named timestamp or time; the columns are {excerpt(', '.join(titles))}")
    in_utc = _split(titles[time])[1].upper() == "UTC"
    others = {index: title.strip() for index, title in enumerate(titles) if index != time and title.strip()}
    names = [_split(title)[0] for title in titles]
    naming = next((name for name in _NAMING if name in names), None)
    values = [
        _value_column(index, title, "unit" in names) for index, title in others.items() if names[index] in _MEASURES
    ]
    if not values and others and naming != "principal":
        return Header(time, {}, [ValueColumn(index, title) for index, title in others.items()], in_utc)
    if not values:
        raise Mistake("no column is named ingress, egress or value; rename the one that holds the rates")
    if naming is None:
        raise Mistake("no column is named principal, so the rows belong to no tenant")
    labels = {name: names.index(name) for name in (naming, *_DIVIDING) if name in names}
    for index, title in others.items():
        if names[index] not in _MEASURES and re.search("gres|thrott", names[index]):
            log.warning(
                "The column %s is left out; the plain form has ingress and ingress_throttle_ms.", excerpt(title)
            )
    return Header(time, labels, values, in_utc)


def _split(title: str) -> tuple[str, str]:
    """`Ingress (MB/s)` is a name and a note."""
    match = _NOTED.fullmatch(title)
    return (tidy_label(match["name"]), match["note"].strip()) if match else (tidy_label(title), "")


def _value_column(index: int, title: str, rows_have_units: bool) -> ValueColumn:
    name, note = _split(title)
    measure = _MEASURES[name]
    if not note or (measure and measure.throttle):
        return ValueColumn(index, title, measure, BYTES_PER_SECOND if measure and not rows_have_units else None)
    try:
        return ValueColumn(index, title, measure, Unit(parse_unit(note)))
    except ValueError as error:
        raise Mistake(f"in the column {excerpt(title)}, {error}") from None
