"""How the kinds of cluster differ, and what a cluster says of its own condition."""

from dataclasses import dataclass
from datetime import timedelta
from math import ceil

from advisor.domain.clock import MINUTE
from advisor.domain.quota import NO_QUOTA, RESOURCES, Quota


@dataclass(frozen=True, slots=True)
class LoanTerms:
    apart: timedelta  # the least time between two changes of a loan
    stays: timedelta  # for which a loan keeps its size unused, unless others need the room
    lease: timedelta  # after which a large loan ends, unless fresh readings have renewed it
    tolerance: float  # the part of the cluster's margin by which a loan may be off before it is changed


@dataclass(frozen=True, slots=True)
class Platform:
    per_broker: bool  # quotas bind on each broker, so rates are converted
    cuts_in_steps: bool
    settles_in: timedelta  # data from sooner after a write says nothing of it
    suits_windows: bool
    limits_requests: bool  # has request_percentage
    needs_both_rates: bool  # a quota cannot leave one direction unset
    loans: LoanTerms


APACHE_KAFKA = Platform(
    per_broker=True,
    cuts_in_steps=True,
    settles_in=2 * MINUTE,
    suits_windows=True,
    limits_requests=True,
    needs_both_rates=False,
    loans=LoanTerms(apart=timedelta(0), stays=10 * MINUTE, lease=15 * MINUTE, tolerance=1 / 3),
)
# Confluent lifts throttling for a while after each write, so it gets as few writes as possible.
CONFLUENT_CLOUD = Platform(
    per_broker=False,
    cuts_in_steps=False,
    settles_in=5 * MINUTE,
    suits_windows=False,
    limits_requests=False,
    needs_both_rates=True,
    loans=LoanTerms(apart=10 * MINUTE, stays=60 * MINUTE, lease=60 * MINUTE, tolerance=1),
)
# Stands for "unlimited" where a number is required.
VERY_LARGE_RATE = 1e12
NEVER_REACHED = Quota(VERY_LARGE_RATE, VERY_LARGE_RATE, 1_000_000)

_REPLY_OVERHEAD = 1.25  # times the largest message: a reply has headers, and the window holds the empty replies too

KAFKA_KEYS = dict(zip(RESOURCES, ("producer_byte_rate", "consumer_byte_rate", "request_percentage"), strict=True))
STRIMZI_KEYS = dict(zip(RESOURCES, ("producerByteRate", "consumerByteRate", "requestPercentage"), strict=True))


@dataclass(frozen=True, slots=True)
class BrokerSettings:
    """The brokers' settings that decide what a quota does. The defaults are Kafka's."""

    # A broker measures a rate over `quota.window.num` samples, of which the newest is still filling.
    shortest_window: float = 10.0  # seconds: one sample less than that, on the broker where it is least
    longest_window: float = 11.0  # seconds: all the samples, on the broker where it is most
    quota_plugin: str | None = None  # `client.quota.callback.class`, if any broker sets it


@dataclass(frozen=True, slots=True)
class Health:
    brokers: int = 1  # missing ones included
    trouble: str | None = None  # such as "broker 2 is missing" or "14 partitions are catching up"
    largest_message: float = 0.0  # bytes
    capacity: Quota = NO_QUOTA  # where the platform states it, as Confluent does in CKUs
    cluster_id: str | None = None
    settings: BrokerSettings | None = None  # None: the brokers did not tell, or the platform has none
    lacks_brokers: bool = False  # the trouble is a missing broker or a resize, and not only lagging replicas

    @property
    def least_quota(self) -> float:
        """The least raw byte rate. A broker withholds, for ever, a reply that is more than one window's quota."""
        window = (self.settings or BrokerSettings()).shortest_window
        return float(ceil(_REPLY_OVERHEAD * self.largest_message / window))
