"""History from Prometheus, or from anything that speaks its query API."""

from advisor.sources.prometheus.source import PrometheusSource

__all__ = ["PrometheusSource"]
