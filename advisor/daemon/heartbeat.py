"""The one sentence in which each cycle says how things stand."""

from collections import Counter
from datetime import datetime

import numpy as np

from advisor.advice.readings import Readings
from advisor.changes.conditions import read_conditions
from advisor.daemon.troubles import Troubles, log
from advisor.daemon.watcher import EPISODE_SINCE
from advisor.domain.journal import Heartbeat
from advisor.domain.proposal import State
from advisor.domain.quota import DIRECTIONS
from advisor.domain.units import count, format_duration, format_rate
from advisor.policy.schema import Policy
from advisor.store.database import Store
from advisor.store.facts import HEARTBEAT, STUCK


def beat(store: Store, policy: Policy, readings: Readings | None, troubles: Troubles, now: datetime) -> Heartbeat:
    """Logs the sentence and stores it for `status`."""
    failures = tuple(f"{step.capitalize()}: {trouble}" for step, trouble in troubles.current().items())
    heartbeat = Heartbeat(now, _sentence(store, policy, readings, now), policy.mode, policy.cluster.writer, failures)
    (log.warning if failures else log.info)("%s", " ".join((heartbeat.sentence, *failures)))
    with troubles.caught("heartbeat"):  # a step of its own, or another thread's success would clear it unseen
        store.facts.set(HEARTBEAT, heartbeat)
    return heartbeat


def _sentence(store: Store, policy: Policy, readings: Readings | None, now: datetime) -> str:
    conditions = read_conditions(store, readings, now)
    parts = []
    if readings and conditions.fresh:
        ingress, egress = (float(np.nan_to_num(readings.recent.total(d)[-1])) for d in DIRECTIONS)
        tenants = count(len(readings.recent.tenants), "tenant")
        parts.append(f"{tenants} at {format_rate(ingress)} in and {format_rate(egress)} out")
    else:
        parts.append("No fresh usage" if policy.history else "No source of history")
    if store.facts.get(EPISODE_SINCE):
        parts.append("an episode is open")
    if conditions.recovering:
        parts.append("the cluster is recovering, so quotas are only raised")
    if stuck := store.facts.get(STUCK):
        parts.append(f"the brokers have reported for {format_duration(now - stuck.since)} that {stuck.trouble}")
    states = Counter(proposal.state for proposal in store.proposals.open())
    if under_way := states[State.APPROVED] + states[State.UNDOING]:
        parts.append(f"{count(under_way, 'change')} under way")
    if loans := states[State.LENT]:
        parts.append(count(loans, "loan"))
    if unbound := states[State.NOT_BINDING]:
        parts.append(f"{count(unbound, 'quota')} of ours not binding")
    parts.append(
        f"{count(states[State.PENDING], 'proposal')} waiting" if states[State.PENDING] else "nothing to decide"
    )
    return f"{'Paused. ' if conditions.paused else ''}{'; '.join(parts)}."
