"""Patches made by hand, for the tests of each format."""

from advisor.domain.quota import DIRECTIONS, Quota
from advisor.policy.cluster import ClusterSection
from advisor.reports.gitops.patch import Edit, Patch

SILVER = Quota(10e6, 30e6)
GOLD = Quota(50e6, 150e6)


def edit(tenant, raw=GOLD, sets=DIRECTIONS, name=None, reason="It has outgrown silver."):
    return Edit(tenant, name, raw, sets, (reason,))


def patch(*edits, live=None, **cluster):
    return Patch(ClusterSection(name="prod", **cluster), edits, live or {})


def code(text):
    """Without comments and blank lines."""
    return "\n".join(line for line in text.split("\n") if line and not line.startswith("#"))


def prose(text):
    """The comments, unwrapped."""
    return " ".join(line[2:] for line in text.split("\n") if line.startswith("# "))
