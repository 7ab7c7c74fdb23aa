"""The names that exporters give to Kafka's metrics, and which of them a server holds."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from advisor.domain.quota import Resource
from advisor.policy.history import HistorySection
from advisor.sources.prometheus.api import Api, Grid
from advisor.sources.prometheus.promql import Selector, any_of, matcher

# Spellings of one metric, best first. Case does not matter, and an exporter may add `_total`.
Spellings = tuple[Selector, ...]

_BEANS = {
    Resource.INGRESS: ("Produce", "byte_rate"),
    Resource.EGRESS: ("Fetch", "byte_rate"),
    Resource.REQUEST: ("Request", "request_time"),
}
_HANDLERS = "kafka_server_kafkarequesthandlerpool"
_CLIENT_REQUESTS = 'request=~"Produce|FetchConsumer"'


def _spelled(name: str, *matchers: str) -> Selector:
    return Selector(name.lower(), matchers)


def _quota(bean: str, attribute: str) -> Spellings:
    """The exporter's own examples; then no rules, Confluent's rules and Strimzi's reporter, which agree."""
    return (
        _spelled(f"kafka_server_quota_{attribute}", matcher("resource", bean)),
        _spelled(f"kafka_server_{bean}_{attribute}"),
    )


def _idle_nanoseconds(meter: str) -> Spellings:
    return (
        _spelled(f"{_HANDLERS}_{meter}_count"),
        _spelled(f"{_HANDLERS}_{meter}"),
        _spelled(f"{_HANDLERS}_count", matcher("name", meter)),
    )


def _topic_bytes(meter: str) -> Spellings:
    named = 'topic!=""'  # the family also holds the sum of all topics
    return (
        _spelled(f"kafka_server_brokertopicmetrics_{meter}", named),
        _spelled(f"kafka_server_brokertopicmetrics_{meter}PerSec", named),
        _spelled("kafka_server_brokertopicmetrics_count", matcher("name", f"{meter}PerSec"), named),
    )


USAGE = {resource: _quota(bean, attribute) for resource, (bean, attribute) in _BEANS.items()}
THROTTLE = {resource: _quota(bean, "throttle_time") for resource, (bean, _) in _BEANS.items()}
TOPIC_BYTES = {Resource.INGRESS: _topic_bytes("BytesIn"), Resource.EGRESS: _topic_bytes("BytesOut")}
# From Kafka 4.2 the broker's handlers have a meter apart from the controller's. `..._percent` is a lifetime mean.
IDLE_NANOSECONDS = (
    *_idle_nanoseconds("BrokerRequestHandlerAvgIdlePercent"),
    *_idle_nanoseconds("RequestHandlerAvgIdlePercent"),
)
IDLE_FRACTION = (
    _spelled(f"{_HANDLERS}_brokerrequesthandleravgidlepercent_oneminuterate"),
    _spelled(f"{_HANDLERS}_requesthandleravgidlepercent_oneminuterate"),
)
QUEUE_MS = (
    _spelled("kafka_network_requestmetrics_requestqueuetimems", _CLIENT_REQUESTS, 'quantile="0.99"'),
    _spelled("kafka_network_requestmetrics_99thpercentile", _CLIENT_REQUESTS, 'name="RequestQueueTimeMs"'),
)
UNDER_REPLICATED = (
    _spelled("kafka_server_replicamanager_underreplicatedpartitions"),
    _spelled("kafka_server_replicamanager_value", 'name="UnderReplicatedPartitions"'),
)
# What a dedicated controller lacks. It does have the handlers' idle time, request time, and the fetches' queue time.
BROKERS_ONLY = (
    *UNDER_REPLICATED,
    *_idle_nanoseconds("BrokerRequestHandlerAvgIdlePercent"),
    *(spelling.where('request="Produce"') for spelling in QUEUE_MS),
    *TOPIC_BYTES[Resource.INGRESS],
)
CONFLUENT_PREFIX = "confluent_kafka_server_"

_KNOWN = (
    *(spelling for family in (USAGE, THROTTLE, TOPIC_BYTES) for each in family.values() for spelling in each),
    *IDLE_NANOSECONDS,
    *IDLE_FRACTION,
    *QUEUE_MS,
    *UNDER_REPLICATED,
)
_KNOWN_NAMES = f"(?i)({any_of(sorted({spelling.name for spelling in _KNOWN}))})(_total)?|{CONFLUENT_PREFIX}.+"


@dataclass(frozen=True)
class Catalog:
    """Asked anew for each read, since exporters' rules change, and a backfill crosses those changes."""

    names: tuple[str, ...]
    cluster: tuple[str, ...]  # the matchers that pick this cluster

    @classmethod
    def read(cls, api: Api, section: HistorySection, grid: Grid, pattern: str = _KNOWN_NAMES) -> "Catalog":
        cluster = cluster_matchers(section)
        wanted = Selector("", (matcher("__name__", pattern, "=~"), *cluster))
        return cls(tuple(api.label_values("__name__", [wanted], grid.start, grid.end)), cluster)

    def find(self, spellings: Iterable[Selector]) -> Iterator[Selector]:
        """Those that the server lists. One that it lists may still have no samples in the time asked for."""
        for spelling in spellings:
            for name in self.names:
                if name.lower().removesuffix("_total") == spelling.name:
                    yield Selector(name, spelling.matchers + self.cluster)


def cluster_matchers(section: HistorySection) -> tuple[str, ...]:
    return tuple(matcher(label, value) for label, value in section.labels.items())
