"""Ties the database to a cluster's id. Its name is only what a policy says, and two clusters can share one."""

from datetime import datetime

from advisor.changes.ledger import Ledger
from advisor.changes.observing import abandon, accept, void_waiting
from advisor.domain.errors import ClusterError
from advisor.domain.journal import Happening
from advisor.domain.proposal import Proposal, State
from advisor.domain.quota import NO_QUOTA, Quota
from advisor.store.database import Store
from advisor.store.facts import CLUSTER_ID, OTHER_CLUSTER, STUCK


def mismatch(store: Store, cluster_id: str | None) -> str | None:
    """Why this database must not be used with the cluster that has this id."""
    known = store.facts.get(CLUSTER_ID)
    if cluster_id is None or known in (None, cluster_id):
        return None
    return (
        f"{store.path} belongs to the cluster with the id {known}, but the policy leads to {cluster_id}. "
        "Correct the policy or --database. If the cluster was rebuilt, run `quota-advisor adopt`."
    )


def confirm_identity(store: Store, cluster_id: str | None) -> None:
    """The first cluster that a database meets is its own."""
    why, facts = mismatch(store, cluster_id), store.facts
    if facts.get(OTHER_CLUSTER) != (other := cluster_id if why else None):
        facts.set(OTHER_CLUSTER, other)
    if why:
        raise ClusterError(why)
    if cluster_id and facts.get(CLUSTER_ID) is None:
        facts.set(CLUSTER_ID, cluster_id)


def adopt(store: Store, cluster_id: str, live: dict[str, Quota], actor: str, now: datetime) -> list[Proposal]:
    """Moves the database to a rebuilt cluster, with its history. Returns the changes that did not survive.

    Quotas that were copied over are still ours, so they end on time and can be undone.
    """
    why = "The adopted cluster has another quota."
    with store.transaction():
        ledger, before = Ledger(store, now, actor), store.proposals.open()
        ledger.note(Happening.ADOPTED, f"The cluster's id was {store.facts.get(CLUSTER_ID)}, and is now {cluster_id}.")
        for write in store.quotas.writes_in_doubt():
            abandon(ledger, write, "It was meant for the cluster before.")
        seen = store.quotas.seen()
        changed = {t: live.get(t, NO_QUOTA).differing(seen.get(t, NO_QUOTA)) for t in sorted(live.keys() | seen.keys())}
        for tenant, keys in changed.items():
            accept(ledger, tenant, live.get(tenant, NO_QUOTA), keys, why)
        void_waiting(ledger, changed, why)
        store.facts.set(CLUSTER_ID, cluster_id)
        store.facts.set(OTHER_CLUSTER, None)
        store.facts.set(STUCK, None)
        return [p for p in before if p.has_started and store.proposals.get(p.id).state is State.VOIDED]
