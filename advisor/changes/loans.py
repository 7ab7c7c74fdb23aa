"""Records loans as they begin, change, are renewed and end. The writer carries them out like any other layer."""

from dataclasses import dataclass, replace
from datetime import timedelta

from advisor.advice.lending import Cause, Move
from advisor.advice.live import LiveView, capped
from advisor.advice.room import Room
from advisor.advice.wording import noun
from advisor.changes.claims import Claimant
from advisor.changes.ledger import Ledger
from advisor.changes.lifecycle import end
from advisor.domain.journal import Happening
from advisor.domain.proposal import ADVISOR, Borrowing, Origin, Proposal, State
from advisor.domain.quota import NO_QUOTA, Spread
from advisor.planning.standing import InForce
from models.thresholds import LOAN_KEPT, PERSISTS, PRESSING


@dataclass(frozen=True)
class Loans:
    ledger: Ledger
    view: LiveView
    in_force: InForce
    room: Room
    elapsed: timedelta  # of readings since the last cycle
    is_recovering: bool

    def record(self, borrower: Claimant, move: Move | None) -> None:
        loan, claim = borrower.loan, borrower.claim
        if move is None or (loan and self._must_wait(loan, is_recall=move.allowance < claim.limit)):
            if loan:
                self._renew(loan, borrower)
        elif move.allowance > claim.base:
            self._resize(borrower, move)
        elif loan:
            end(self.ledger, loan, _why(borrower, move.cause, None))

    def _must_wait(self, loan: Proposal, is_recall: bool) -> bool:
        is_too_soon = abs(self.ledger.now - loan.moved_at) < self.view.policy.cluster.platform.loans.apart
        return is_too_soon or (is_recall and self.is_recovering)

    def _resize(self, borrower: Claimant, move: Move) -> None:
        now, claim, share = self.ledger.now, borrower.claim, borrower.share
        rate = min(float(f"{move.allowance / share:.3g}"), claim.most / share)
        target, why = capped(borrower.tenant, NO_QUOTA, {borrower.resource: rate}), _why(borrower, move.cause, rate)
        spread = Spread(share, share, self.in_force.health.least_quota, spare=0)
        loan = borrower.loan or self.ledger.store.proposals.add(
            Proposal(
                target,
                Origin.LOAN,
                why,
                created=now,
                expires=now,
                current=self.in_force.without_loans(borrower.tenant, now),
                spread=spread,
                is_cut=False,
                state=State.LENT,
                name=borrower.name,
                approvers=(ADVISOR,),
                lasts=LOAN_KEPT,
                approved_at=now,
                original=self.in_force.original(borrower.tenant),
                borrowing=Borrowing(claim.base, now, peak=claim.base),
            )
        )
        sized = replace(self._used(loan, borrower, move.allowance), target=target, spread=spread, rescaled_at=now)
        kind = State.LENT if move.allowance > claim.limit else Happening.RECALLED
        self.ledger.amend(replace(sized, summary=why), kind, why)

    def _renew(self, loan: Proposal, borrower: Claimant) -> None:
        """It changes no quota, so it is not journalled."""
        renewed, now = self._used(loan, borrower, borrower.claim.limit), self.ledger.now
        is_due = abs((renewed.until or now) - (loan.until or now)) > self.view.policy.cluster.platform.loans.lease / 3
        if is_due or renewed.borrowing != loan.borrowing:
            self.ledger.store.proposals.save(renewed)

    def _used(self, loan: Proposal, borrower: Claimant, size: float) -> Proposal:
        """With the newest reading counted. A loan that could saturate a broker ends soon unless a reading renews it."""
        now, recent, terms = self.ledger.now, self.view.recent, self.view.policy.cluster.platform.loans
        claim, used = borrower.claim, loan.borrowing
        assert used
        if claim.is_throttled or claim.peak >= PRESSING * claim.base:
            is_short = claim.is_throttled and loan.moved_at <= recent.end - PERSISTS * recent.step
            peak = max(used.peak, claim.peak, claim.limit if is_short else 0)
            moved = used.moved + claim.use / borrower.share * self.elapsed.total_seconds()
            used = replace(used, needed_at=now, peak=peak, moved=moved)
        if claim.is_throttled or used.throttled_for < terms.stays:
            used = replace(used, throttled_for=(used.throttled_for + self.elapsed) * claim.is_throttled)
        if used.base != claim.base:
            used, loan = (
                replace(used, base=claim.base),
                replace(loan, current=self.in_force.without_loans(loan.tenant, now)),
            )
        is_small = size - claim.base <= self.room.margin
        return replace(loan, borrowing=used, until=used.needed_at + LOAN_KEPT if is_small else now + terms.lease)


def _why(borrower: Claimant, cause: Cause, rate: float | None) -> str:
    resource = borrower.resource
    had, what = resource.show(borrower.claim.limit / borrower.share), noun(resource)
    more = f"so it may use {resource.show(rate)} while the cluster has room"
    less = "the loan ends" if rate is None else f"the loan falls to {resource.show(rate)}"
    return {
        Cause.THROTTLED: f"It is throttled at {had} of {what}, {more}.",
        Cause.NEAR_QUOTA: f"It is about to reach its {had} of {what}, {more}.",
        Cause.ROOM_AGAIN: f"It needed more {what} within the last day, {more}.",
        Cause.NEEDED_ELSEWHERE: f"Others need the {what}, so {less}.",
        Cause.UNUSED: f"It no longer uses {had} of {what}, so {less}.",
    }[cause]
