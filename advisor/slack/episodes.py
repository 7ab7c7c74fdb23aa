"""An episode as one message, edited when it ends. It also holds the caps that the channel has been asked for before."""

from collections.abc import Sequence
from datetime import datetime

from advisor.domain.journal import Entry
from advisor.domain.proposal import ON_CLUSTER, Origin, Proposal, State
from advisor.policy.schema import Policy
from advisor.slack.cards import is_snoozed
from advisor.slack.groups import question, record
from advisor.slack.markup import context, plain, prose, section, when
from advisor.store.outbox import Content

_MOST_SHOWN = 4


def episode(began: Entry, ended: Entry | None, caps: Sequence[Proposal], policy: Policy, now: datetime) -> Content:
    cluster, told = policy.cluster.name, prose(began.text, 500)
    if ended:
        text, heading = "The cluster has room again.", f":large_green_circle: *Over* since {when(ended.at)}."
        blocks = [section(heading, f"_{when(began.at)}:_ {told}")]
    else:
        text, blocks = plain(began.text), [section(f":rotating_light: {told}")]
    pending = [cap for cap in caps if cap.state is State.PENDING and not is_snoozed(cap, now)]
    for cap in sorted(pending, key=lambda cap: cap.origin is not Origin.PLAN)[:_MOST_SHOWN]:  # the cure comes first
        blocks += question(cap, policy, is_repeat=True)
    blocks += [record(cap, policy) for cap in caps if cap.state in ON_CLUSTER][-_MOST_SHOWN:]
    blocks.append(context(f"On {prose(cluster, 80)}", "" if ended else f"Since {when(began.at)}"))
    return Content(f"{plain(cluster, 80)}: {text}", blocks)
