"""Every change to a proposal goes through here, so that none is stored without its journal entry."""

from dataclasses import dataclass, replace
from datetime import datetime

from advisor.domain.journal import Entry, Happening, Write
from advisor.domain.proposal import ADVISOR, Proposal, State
from advisor.store.database import Store


@dataclass(frozen=True)
class Ledger:
    """Writes on behalf of one actor at one moment. Use it inside a transaction."""

    store: Store
    now: datetime
    actor: str = ADVISOR

    def file(self, draft: Proposal) -> Proposal:
        proposal = self.store.proposals.add(draft)
        self._add(proposal, State.PENDING, f"{proposal.target}. {proposal.summary}")
        return proposal

    def move(self, proposal: Proposal, state: State, why: str = "") -> Proposal:
        return self.amend(replace(proposal, state=state, note=why or None), state, why or str(proposal.target))

    def amend(self, proposal: Proposal, kind: State | Happening, why: str) -> Proposal:
        self.store.proposals.save(proposal)
        self._add(proposal, kind, why)
        return proposal

    def hold(self, proposal: Proposal, why: str) -> None:
        """Says why it waits. Of a pending one, only the first reason is journalled: thousands can swap reasons."""
        if why not in (proposal.note or ""):
            # An undo's note is why it was undone, which has to outlast the wait.
            note = f"{proposal.note} {why}" if proposal.state is State.UNDOING else why
            self.store.proposals.save(replace(proposal, note=note))
            if proposal.state is not State.PENDING or proposal.note is None:
                self._add(proposal, Happening.HELD, why)

    def record(self, write: Write, kind: Happening, text: str) -> None:
        entry = Entry(self.now, kind, text, write.actor, write.tenant, write.proposal, write.before, write.after)
        self.store.journal.add(entry)

    def note(self, kind: Happening, text: str, tenant: str | None = None) -> None:
        self.store.journal.add(Entry(self.now, kind, text, self.actor, tenant))

    def _add(self, proposal: Proposal, kind: State | Happening, text: str) -> None:
        self.store.journal.add(Entry(self.now, kind, text, self.actor, proposal.tenant, proposal.id))
