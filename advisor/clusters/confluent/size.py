"""A cluster's type and size, and the capacity that Confluent states for them."""

from dataclasses import dataclass
from urllib.parse import quote

from advisor.clusters.confluent.api import ConfluentApi
from advisor.domain.quota import NO_QUOTA, Quota
from advisor.domain.units import MB
from advisor.policy.cluster import ConfluentSection

INGRESS_PER_UNIT = 60 * MB
EGRESS_PER_UNIT = 180 * MB


@dataclass(frozen=True, slots=True)
class Size:
    kind: str  # Basic, Standard, Enterprise, Freight or Dedicated
    units: int | None  # CKUs, or the most eCKUs that it scales to; None where a unit's rates are not known
    trouble: str | None

    @property
    def has_quotas(self) -> bool:
        return self.kind not in ("Basic", "Standard")

    @property
    def capacity(self) -> Quota:
        return Quota(self.units * INGRESS_PER_UNIT, self.units * EGRESS_PER_UNIT) if self.units else NO_QUOTA


def read_size(api: ConfluentApi, section: ConfluentSection) -> Size:
    reply = api.call("GET", f"/cmk/v2/clusters/{quote(section.cluster, safe='')}", {"environment": section.environment})
    body = api.result(reply, "describe the cluster")
    with api.parsing():
        config, status = body["spec"]["config"], body["status"]
        units = {"Dedicated": status.get("cku"), "Enterprise": config.get("max_ecku")}.get(config["kind"])
        trouble = None
        if units and config.get("cku", units) != units:  # partitions move between brokers meanwhile
            trouble = f"the cluster is being resized from {units} to {config['cku']} CKUs"
        elif status["phase"] != "PROVISIONED":
            trouble = f"the cluster's phase is {status['phase']}"
        return Size(str(config["kind"]), int(units) if units else None, trouble)
