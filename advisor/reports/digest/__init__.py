"""The weekly digest: the few things worth doing, then the week set against the one before."""

from advisor.reports.digest.compose import build_digest
from advisor.reports.digest.content import Digest, Section

__all__ = ["Digest", "Section", "build_digest"]
