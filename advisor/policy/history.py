"""The `history` section: where usage comes from."""

from datetime import timedelta
from typing import Annotated, Literal

from pydantic import Field, model_validator

from advisor.policy.values import Address, AnyCase, Contradiction, Duration, Section


class HistorySection(Section):
    kind: Annotated[Literal["prometheus", "confluent-cloud", "topics"], AnyCase] = "prometheus"
    """`topics` attributes bytes per topic to principals, where there is no metric per principal."""
    url: Address | None = None
    """Prometheus, or anything that speaks its query API."""
    labels: dict[str, str] = Field(default_factory=dict)
    """Labels that pick this cluster's series."""
    interval: Duration = Field("1m", ge=timedelta(seconds=1), le=timedelta(minutes=5))  # type: ignore[assignment]
    """How often the daemon collects and looks for trouble."""

    @model_validator(mode="after")
    def _reachable(self) -> "HistorySection":
        if self.kind != "confluent-cloud" and not self.url:
            raise Contradiction(f"{self.kind} needs a url", "kind")
        return self
