"""The least quotas under which producers lose no message.

A throttled producer fills its buffer, and drops whatever has waited there for longer than its delivery timeout. So
a quota must drain full buffers in time. No metric shows how many producers a tenant has, so its rule says what they
can hold. The default, 1 GiB for two minutes, covers 32 Java producers or 3 of librdkafka's, but no mix of the two:

| A run moves   | 90 MB  | 300 MB   | 450 MB | 1 GiB or more |
|---------------|--------|----------|--------|---------------|
| Least ingress | 1 MB/s | 3.4 MB/s | 5 MB/s | 12 MB/s       |
"""

from math import inf

from advisor.domain.quota import Quota, Resource
from advisor.domain.target import Target
from advisor.domain.units import format_duration, format_rate, format_size, round_up
from advisor.policy.tenants import TenantRule

_DRAINING = 0.75  # of the delivery timeout; for the rest, the broker may have muted the producer
_ONE_BATCH = 16_384  # bytes; a broker lets a request a second through under any quota of request time


def least_ingress(rule: TenantRule, largest_run: float | None = None) -> float:
    """Cluster-wide, in a round figure. A job can buffer no more than the bytes of its largest run."""
    buffered = min(largest_run or inf, rule.producer_buffer)
    return round_up(buffered / (_DRAINING * rule.delivery_timeout.total_seconds()), figures=2)


def least_request_time(request_time: float, ingress: float, least: float) -> float | None:
    """A quota of request time slows a tenant's producers in proportion, and must leave them `least` of ingress."""
    return request_time * min(least / ingress, 1) if ingress > _ONE_BATCH else None


def loss_warning(target: Target, current: Quota, safe: Quota, rule: TenantRule) -> str | None:
    """What a person must know before this cut. `safe` has the least quotas that lose nothing."""
    quota = target.quota
    unsafe = [key for key in target.sets if quota.limit(key) < min(safe[key] or 0, current.limit(key))]
    if Resource.INGRESS in unsafe:
        cause = f"{format_rate(quota.ingress)} in is under the {format_rate(safe.ingress)} that is safe for it"
    elif Resource.REQUEST in unsafe:
        cause = f"{quota.request_percentage:.0f}% of request time slows its producers too"
    else:
        return None
    buffer, timeout = format_size(rule.producer_buffer), format_duration(rule.delivery_timeout)
    return (
        f"Messages may be lost: {cause}. Producers that send faster than they may can buffer {buffer} "
        f"(producer_buffer), and drop what has waited for {timeout} (delivery_timeout)."
    )
