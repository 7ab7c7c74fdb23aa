"""The person behind a click or a command: whether they may decide, and how to answer them alone."""

import re
from dataclasses import dataclass

from advisor.changes.decisions import Refused
from advisor.domain.clock import Clock
from advisor.domain.errors import AdvisorError
from advisor.policy.schema import Policy
from advisor.policy.slack import SlackSection
from advisor.slack.api import SlackApi, SlackError, reply_privately
from advisor.slack.markup import actor_for, note, prose, who
from advisor.store.database import Store
from advisor.store.outbox import Content


@dataclass(frozen=True)
class Caller:
    user: str
    response_url: str
    store: Store
    policy: Policy  # as it is at this click
    section: SlackSection
    clock: Clock

    @property
    def actor(self) -> str:
        return actor_for(self.user)

    def must_be_approver(self) -> None:
        """Groups are looked up every time, so that someone who has left one is refused at once."""
        approvers = self.section.approvers
        if not approvers:
            raise Refused("The policy lists no slack.approvers, so nobody can decide from Slack.")
        if self.user in approvers:
            return
        refusal = "Only the policy's approvers can do that, and you are not one of them."
        for group in (approver for approver in approvers if approver.startswith("S")):
            try:
                if self.user in SlackApi(self.section).members(group):
                    return
            except SlackError as error:
                refusal = f"Nothing was changed, since the members of {group} could not be looked up. {error}"
        raise Refused(refusal)

    def tell(self, content: Content, replace: bool = False) -> None:
        reply_privately(self.response_url, content, replace)

    def refuse(self, error: AdvisorError) -> None:
        """A refusal may name whoever got there first."""
        sentence = re.sub(r"(by |; )(slack:[UW][A-Z0-9]+)", lambda match: match[1] + who(match[2]), prose(str(error)))
        self.tell(note(sentence))
