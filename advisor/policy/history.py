"""The `history` section: where usage comes from."""

from datetime import timedelta
from typing import Annotated, Literal

from pydantic import Field, model_validator

from advisor.policy.values import Address, AnyCase, Contradiction, Duration, File, Secret, Section

LabelName = Annotated[str, Field(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")]
HeaderName = Annotated[str, Field(pattern=r"^[A-Za-z0-9-]+$")]
HeaderValue = Annotated[str, Field(pattern=r"^[!-~][ -~]*$")]


class BasicAuth(Section):
    username: str
    """The user to sign in as."""
    password: Secret
    """Its password."""


class TlsSection(Section):
    ca: File | None = None
    """The PEM certificates to trust, in place of the public ones."""
    certificate: File | None = None
    """The advisor's own PEM certificate, for mTLS."""
    key: File | None = None
    """Its unencrypted PEM key, unless the certificate's file holds it."""

    @model_validator(mode="after")
    def _key_has_certificate(self) -> "TlsSection":
        if self.key and not self.certificate:
            raise Contradiction("a key needs its certificate", "key")
        return self


class Queries(Section):
    ingress: str | None = None
    """Bytes per second produced, for each tenant and broker."""
    egress: str | None = None
    """Bytes per second fetched, for each tenant and broker."""
    request_percentage: str | None = None
    """Request time, for each tenant and broker; 100 is one thread."""
    ingress_throttle: str | None = None
    """Above 0 while a tenant's producers are throttled."""
    egress_throttle: str | None = None
    """Above 0 while a tenant's consumers are throttled."""
    request_throttle: str | None = None
    """Above 0 while a tenant is throttled for its request time."""
    topic_ingress: str | None = None
    """For `kind: topics`: bytes per second produced, for each `topic` and broker."""
    topic_egress: str | None = None
    """For `kind: topics`: bytes per second fetched, for each `topic` and broker."""
    load: str | None = None
    """How busy each broker is, from 0 to 1."""
    queue_ms: str | None = None
    """The 99th percentile of request queue time on each broker."""
    under_replicated: str | None = None
    """Above 0 while replicas are catching up."""


class TopicOwner(Section):
    match: str = Field(min_length=1)
    """A topic's name; `*` and `?` are wildcards."""
    writer: str | None = None
    """The only tenant that produces to it."""
    reader: str | None = None
    """The only tenant that fetches from it."""

    @model_validator(mode="after")
    def _names_someone(self) -> "TopicOwner":
        if not self.writer and not self.reader:
            raise ValueError("give a writer, a reader or both")
        return self


class GroupOwner(Section):
    match: str = Field(min_length=1)
    """A consumer group's id; `*` and `?` are wildcards."""
    reader: str = Field(min_length=1)
    """The tenant that runs it."""


class Owners(Section):
    topics: tuple[TopicOwner, ...] = ()
    """Who uses each topic. The first match that names a writer, or a reader, wins over the ACLs."""
    groups: tuple[GroupOwner, ...] = ()
    """Who runs each consumer group. The first match wins over the ACLs."""


class HistorySection(Section):
    kind: Annotated[Literal["prometheus", "confluent-cloud", "topics"], AnyCase] = "prometheus"
    """`topics` attributes bytes per topic to principals, where there is no metric per principal."""
    url: Address | None = None
    """Prometheus, or anything that speaks its query API."""
    labels: dict[LabelName, str] = Field(default_factory=dict)
    """Labels that pick this cluster's series."""
    broker_label: LabelName = "instance"
    """The label that tells brokers apart. Series that differ only in other labels are replicas, and count once."""
    tenants: Annotated[Literal["users", "pairs"], AnyCase] = "users"
    """With `pairs`, each client id of a user is a tenant of its own, where the brokers report both."""
    interval: Duration = Field("1m", ge=timedelta(seconds=1), le=timedelta(minutes=5))  # type: ignore[assignment]
    """How often the daemon collects and looks for trouble."""
    backfill: Duration = Field("5w", le=timedelta(weeks=5))  # type: ignore[assignment]
    """How far back the first collection from `url` asks."""
    bearer_token: Secret | None = None
    """A token for `url`. It is read again for each request, so it may be rotated."""
    basic_auth: BasicAuth | None = None
    """A user and password for `url`."""
    tls: TlsSection = TlsSection()
    """Certificates for `url`."""
    headers: dict[HeaderName, HeaderValue] = Field(default_factory=dict)
    """Sent with each request, such as Mimir's `X-Scope-OrgID` or Thanos's `THANOS-TENANT`."""
    queries: Queries = Queries()
    """PromQL to use in place of what is detected. `labels` are not added to it."""
    owners: Owners = Owners()
    """For `kind: topics`: what the ACLs leave open."""

    @model_validator(mode="after")
    def _reachable(self) -> "HistorySection":
        if self.kind != "confluent-cloud" and not self.url:
            raise Contradiction(f"{self.kind} needs a url", "kind")
        if self.bearer_token and self.basic_auth:
            raise Contradiction("give one of bearer_token and basic_auth", "basic_auth")
        if any(name.lower() == "authorization" for name in self.headers):
            raise Contradiction("a secret does not belong in the policy; use bearer_token or basic_auth", "headers")
        if self.kind != "topics" and (self.owners.topics or self.owners.groups):
            raise Contradiction(f"owners are for kind: topics, but the kind is {self.kind}", "owners")
        return self
