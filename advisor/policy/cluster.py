"""The `cluster` section: where quotas are read and written."""

from typing import Annotated, Literal

from pydantic import Field, model_validator

from advisor.domain.platform import APACHE_KAFKA, CONFLUENT_CLOUD, Platform
from advisor.policy.values import Address, AnyCase, Brokers, Contradiction, File, Rate, Secret, Section


class CapacitySection(Section):
    ingress: Rate | None = None
    """What producers together can send before clients suffer."""
    egress: Rate | None = None
    """What consumers together can fetch before clients suffer."""


class ApiKey(Section):
    key: Secret
    """The Cloud API key."""
    secret: Secret
    """Its secret."""


class ConfluentSection(Section):
    environment: str
    """The environment's id, such as `env-abc123`."""
    cluster: str
    """The cluster's id, such as `lkc-abc123`."""
    read_key: ApiKey
    """Reads metrics, quotas and the cluster's size."""
    write_key: ApiKey | None = None
    """Changes quotas. Without it nothing can be written."""
    api_url: Address = "https://api.confluent.cloud"
    """The Cloud API."""
    metrics_url: Address = "https://api.telemetry.confluent.cloud"
    """The Metrics API."""


class GoogleSection(Section):
    credentials: File | None = None
    """A Google credentials file. Without it, Application Default Credentials are used."""
    principal: str | None = None
    """The e-mail address to log in as, for credentials that are not a service account's."""
    vcpus: int | None = Field(None, ge=3)
    """The cluster's vCPUs, which give its capacity."""
    replicas: int = Field(3, ge=1)
    """The usual replication factor."""


class ClusterSection(Section):
    name: str = Field(min_length=1, max_length=100)
    """Names the cluster in messages, and ties the database to it."""
    kind: Annotated[Literal["kafka", "google-managed", "confluent-cloud"], AnyCase] | None = None
    """Leave it out to work from files alone."""
    bootstrap: Brokers | None = None
    """Brokers as `host:port`, separated by commas."""
    client_properties: File | None = None
    """The file that `kafka-configs.sh --command-config` takes."""
    writer: Annotated[Literal["advisor", "git"], AnyCase] = "advisor"
    """With `git`, approval yields a patch, and the advisor only watches for it to land."""
    patch_format: Annotated[Literal["terraform", "strimzi", "script"], AnyCase] | None = None
    """How patches are written. By default `terraform` on Confluent Cloud, and elsewhere a kafka-configs.sh `script`."""
    capacity: CapacitySection = CapacitySection()
    """Without it, capacity comes from CKUs or vCPUs, or is estimated from load."""
    windows: bool | None = None
    """Whether jobs may get time windows. By default they may, except on Confluent Cloud and with `writer: git`."""
    plugin_honours_quotas: bool = False
    """Whether the brokers' quota plugin is known to enforce stored quotas. Under any other, no quota is set."""
    canary_topic: str | None = None
    """Produce a few small messages here each cycle, and count slow ones as evidence of harm."""
    audit_topic: str | None = None
    """Copy each journal entry to this topic."""
    confluent: ConfluentSection | None = None
    """Needed for `kind: confluent-cloud`."""
    google: GoogleSection = GoogleSection()
    """For `kind: google-managed`."""

    @model_validator(mode="after")
    def _reachable(self) -> "ClusterSection":
        if self.kind == "confluent-cloud" and not self.confluent:
            raise Contradiction("confluent-cloud needs a confluent section with the ids and keys", "kind")
        if self.kind in ("kafka", "google-managed") and not (self.bootstrap or self.client_properties):
            raise Contradiction(f"{self.kind} needs bootstrap, or client_properties with bootstrap.servers", "kind")
        if self.kind is None and self.bootstrap:
            raise Contradiction("bootstrap needs a kind, such as kind: kafka", "bootstrap")
        if self.writer == "git" and self.windows:
            raise Contradiction("windows need the advisor to write, but the writer is git", "windows")
        return self

    @property
    def platform(self) -> Platform:
        return CONFLUENT_CLOUD if self.kind == "confluent-cloud" else APACHE_KAFKA

    @property
    def allows_windows(self) -> bool:
        return self.writer == "advisor" and self.platform.suits_windows if self.windows is None else self.windows
