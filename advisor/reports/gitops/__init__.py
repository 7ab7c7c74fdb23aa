"""Quotas as patches, for teams that let nothing but Git write to the cluster."""

from collections.abc import Sequence

from advisor.domain.errors import InputError
from advisor.domain.proposal import Proposal
from advisor.policy.schema import Policy
from advisor.reports.gitops.edits import patch_of_proposals
from advisor.reports.gitops.patch import Renderer
from advisor.reports.gitops.script import render_script
from advisor.reports.gitops.strimzi import render_strimzi
from advisor.reports.gitops.terraform import render_terraform
from advisor.store.database import Store

_RENDERERS: dict[str, Renderer] = {"terraform": render_terraform, "strimzi": render_strimzi, "script": render_script}


def renderer_for(policy: Policy, format: str | None = None) -> Renderer:
    """With no format, the policy's, or else the one that suits the platform."""
    kind = policy.cluster.kind
    in_cloud = kind == "confluent-cloud"
    format = format or policy.cluster.patch_format or ("terraform" if in_cloud else "script")
    if kind is not None and in_cloud != (format == "terraform"):
        suitable = "terraform" if in_cloud else "strimzi or script"
        raise InputError(f"The format {format} cannot set quotas on a cluster of kind {kind}. Use {suitable}.")
    return _RENDERERS[format]


def patch_for(store: Store, policy: Policy, proposals: Sequence[Proposal]) -> str:
    """What must land for these approved, or rolled back, proposals to complete."""
    return renderer_for(policy)(patch_of_proposals(store, policy, proposals)).text
