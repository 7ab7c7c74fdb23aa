"""How things stand, from the store and its disk."""

from dataclasses import dataclass
from datetime import datetime

from advisor.changes.lock import daemon_started_at
from advisor.domain.clock import MINUTE, WEEK
from advisor.domain.journal import Heartbeat, Pause
from advisor.domain.loan import Loan
from advisor.domain.proposal import BINDING, Origin, State
from advisor.domain.units import count, format_duration
from advisor.store.database import Store
from advisor.store.facts import CLUSTER_NAME, HEARTBEAT, HISTORY_END, OTHER_CLUSTER, PAUSE, RECOVERING_UNTIL, STUCK
from advisor.store.failures import DISK_FULL, is_disk_full

_MOST_NAMED = 3
STALLED_AFTER = 15 * MINUTE  # three times the longest interval that a policy may give


@dataclass(frozen=True)
class Status:
    cluster: str | None
    daemon_running: bool
    last_cycle: Heartbeat | None
    history_until: datetime | None
    planned_at: datetime | None
    paused: Pause | None
    recovering_until: datetime | None
    proposals: dict[State, int]
    loans: tuple[Loan, ...]  # the largest first
    writes_in_doubt: int
    troubles: tuple[str, ...]  # the last cycle's, those that kept the daemon from recording one, and lasting ones


def read_status(store: Store, daemon_running: bool, now: datetime) -> Status:
    recovering = store.facts.get(RECOVERING_UNTIL)
    return Status(
        store.facts.get(CLUSTER_NAME),
        daemon_running,
        store.facts.get(HEARTBEAT),
        store.facts.get(HISTORY_END),
        store.plans.made_at(),
        store.facts.get(PAUSE),
        recovering if recovering and recovering > now else None,
        store.proposals.counts(),
        read_loans(store),
        len(store.quotas.writes_in_doubt()),
        read_troubles(store, daemon_running, now),
    )


def read_loans(store: Store) -> tuple[Loan, ...]:
    lent = store.proposals.find([State.LENT])
    loans = (Loan.of(proposal, {proposal.tenant: store.quotas.seen_of(proposal.tenant)}) for proposal in lent)
    return tuple(sorted(filter(None, loans), key=lambda loan: -loan.rate))


def describe_loans(loans: tuple[Loan, ...]) -> list[str]:
    more = len(loans) - _MOST_NAMED
    lines = [f"{loan.principal} may use {loan}." for loan in loans[:_MOST_NAMED]]
    return lines + [f"There are {more:,} more; `status --format json` lists them."] * (more > 0)


def read_troubles(store: Store, daemon_running: bool, now: datetime) -> tuple[str, ...]:
    """A daemon that cannot write to the store cannot say so there, so the disk and its silence are judged too."""
    cycle = store.facts.get(HEARTBEAT)
    troubles = [DISK_FULL] if is_disk_full(store.path) else []
    if daemon_running:
        started = daemon_started_at(store.path)
        if (silence := now - (max(started, cycle.at) if cycle else started)) > STALLED_AFTER:
            troubles.append(
                f"The daemon has recorded no cycle for {format_duration(silence)}. "
                "It is stuck, or cannot write to the database; its log says which."
            )
    if stuck := store.facts.get(STUCK):
        troubles.append(
            f"For {format_duration(now - stuck.since)}, the brokers have reported that {stuck.trouble}. "
            "That is stuck, and does not count as a recovery."
        )
    if unbound := store.proposals.counts().get(State.NOT_BINDING):
        troubles.append(f"{count(unbound, 'change')} of ours cannot bind; `proposals` says why.")
    if (other := store.facts.get(OTHER_CLUSTER)) and not daemon_running:
        troubles.append(f"The policy last led to another cluster, with the id {other}. `apply` says what to do.")
    troubles += _overdue(store, now)
    return (*troubles, *(cycle.troubles if cycle else ()))


def _overdue(store: Store, now: datetime) -> list[str]:
    """Quotas that are still on the cluster although they should have ended, or may have been meant to."""
    late = [p for p in store.proposals.find([State.UNDOING]) if p.until and now - p.until > STALLED_AFTER]
    found = [p for p in store.proposals.find([State.UNVERIFIED]) if p.origin is Origin.FOUND]
    found = [p for p in found if p.is_cut or now - p.created < WEEK]  # a raise may have been a loan
    troubles = [f"Proposal {p.id} for {p.tenant} is past its end, and is not undone yet. {p.note}" for p in late]
    troubles += [f"{p.tenant} was changed after the backup, with no end. `rollback {p.id}` undoes it." for p in found]
    more = len(troubles) - _MOST_NAMED
    return troubles[:_MOST_NAMED] + [f"So are {more:,} more; `proposals` lists them."] * (more > 0)


def describe_status(status: Status, now: datetime) -> list[str]:
    def ago(moment: datetime | None) -> str:
        return (
            f"{format_duration(abs(now - moment))} {'ago' if moment <= now else 'from now'}" if moment else "none yet"
        )

    def having(*states: State) -> int:
        return sum(status.proposals.get(state, 0) for state in states)

    cycle, paused = status.last_cycle, status.paused
    lines = [
        ("Cluster", f"{status.cluster}, in {cycle.mode} mode" if cycle else status.cluster),
        ("Daemon", "running" if status.daemon_running else "not running"),
        ("Paused", paused and f"by {paused.by}, {ago(paused.at)}. {paused.why}"),
        ("Last cycle", f"{ago(cycle.at)}: {cycle.sentence}" if cycle else ago(None)),
        *(("Trouble", trouble) for trouble in status.troubles),
        ("Recovery", status.recovering_until and f"quotas are only raised until {ago(status.recovering_until)}"),
        ("Newest data", ago(status.history_until)),
        ("Last plan", ago(status.planned_at)),
        (
            "Proposals",
            f"{having(State.PENDING):,} waiting, {having(State.APPROVED, State.UNDOING):,} under way, "
            f"{having(*BINDING):,} in force",
        ),
        *(("Loan", loan) for loan in describe_loans(status.loans)),
        ("In doubt", status.writes_in_doubt and f"{count(status.writes_in_doubt, 'write')}, not yet read back"),
    ]
    return [f"{label + ':':<13}{text}" for label, text in lines if text]
