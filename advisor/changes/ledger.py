"""Every change to a proposal goes through here, so that none is stored without its journal entry."""

from dataclasses import dataclass, replace
from datetime import datetime

from advisor.domain.journal import Entry, Happening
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

    def hold(self, proposal: Proposal, why: str) -> Proposal:
        """Says why it waits, once for each reason."""
        return proposal if proposal.note == why else self.amend(replace(proposal, note=why), Happening.HELD, why)

    def note(self, kind: Happening, text: str, tenant: str | None = None) -> None:
        self.store.journal.add(Entry(self.now, kind, text, self.actor, tenant))

    def _add(self, proposal: Proposal, kind: State | Happening, text: str) -> None:
        self.store.journal.add(Entry(self.now, kind, text, self.actor, proposal.tenant, proposal.id))
