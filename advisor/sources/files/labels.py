"""Finds the tenant in a series' labels or legend."""

import re
from collections.abc import Mapping
from urllib.parse import unquote

from advisor.domain.tenant import Entity
from advisor.domain.units import parse_unit
from advisor.sources.files.measures import Measure, Unit, measure_named, unit_named
from advisor.sources.files.readings import Mistake, Series

PRINCIPALS = ("principal", "principal_id", "tenant", "user", "username")
CLIENTS = ("client_id", "clientid")
BROKERS = ("broker", "broker_id", "instance", "pod", "host", "node")
METRIC = "__name__"

_OWN_NAMES = re.compile(r"^(?:metric\.label|metric|resource)\.")
_REPLICAS = ("replica", "prometheus_replica", "__replica__")  # copies of one series, which must not be summed
_SCRAPE = ("job", "namespace", "cluster", "kafka_id", "resource")
_LABEL = re.compile(r'([\w.]+)\s*=\s*"((?:[^"\\]|\\.)*)"')
_LABEL_SET = re.compile(rf"([\w:]*)\{{(?:\s*{_LABEL.pattern}\s*,?)*\s*\}}")
_GUARDED = re.compile(r"'+[=+\-@\s]")


def tidy_label(name: str) -> str:
    """`Client-ID` is `client_id`, and Confluent's `metric.principal_id` is `principal_id`."""
    return re.sub(r"[\s.-]+", "_", _OWN_NAMES.sub("", name.strip().lower()))


def unguarded(name: str) -> str:
    """Without the apostrophe that keeps a spreadsheet from running a name as a formula."""
    return name[1:] if _GUARDED.match(name) else name


def legend_labels(legend: str) -> dict[str, str]:
    """A legend is the tenant's name or, where none was set, the series' labels as Prometheus writes them."""
    match = _LABEL_SET.fullmatch(legend)
    if not match:
        return {} if legend.lower() == "total" else {"principal": legend}
    return {METRIC: match[1]} | {key: re.sub(r"\\(.)", r"\1", value) for key, value in _LABEL.findall(legend)}


def tag_labels(tags: str) -> dict[str, str]:
    """Datadog's `user:orders,host:b1`."""
    pairs = (tag.strip().partition(":") for tag in re.split(r",(?=\s*[\w.-]+:)", tags))
    return {key if colon else "principal": value or key for key, colon, value in pairs if key != "*" and value != "N/A"}


def describe(given: Mapping[str, str]) -> Series:
    labels = {tidy_label(key): value for key, value in given.items() if value and key not in _REPLICAS}
    metric = labels.pop(METRIC, "")
    said = f"{labels.pop('query', '')} {labels.pop('direction', '')} {labels.get('resource', '')}"
    principal = next((key for key in PRINCIPALS if key in labels), "")
    client = next((labels.pop(key) for key in CLIENTS if key in labels), None)
    tenant = labels.pop(principal, None)
    if tenant and principal == "user":  # Kafka's metrics percent-encode it
        tenant = unquote(tenant)
    if client:
        tenant = Entity(tenant, client).tenant
    measure = measure_named(f"{metric} {said}")
    unit = _unit_label(labels.pop("unit", ""), measure) or unit_named(metric)
    name = labels.pop("principal_name", None)
    return Series(tenant, tuple(sorted(labels.items())), measure, unit, name=name)


def _unit_label(text: str, measure: Measure | None) -> Unit | None:
    if not text or (measure and measure.throttle):
        return None
    try:
        return Unit(parse_unit(text))
    except ValueError as error:
        raise Mistake(f"under unit, {error}") from None


def stand_in(series: Series) -> str | None:
    """A name for a series in a file that names no tenants: its topic, say. None for a whole broker's or cluster's."""
    own = [value for key, value in series.part if key not in (*BROKERS, *_SCRAPE, "partition")]
    return dict(series.part).get("topic") or " ".join(own) or None
