"""Makes the sample of today's database format, through the real code: python -m tests.operations.make_database

Run it once for each format, before the next migration is written. Never remake the sample of a released format.
"""

import lzma
import os
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

from advisor.changes import decisions, drafting
from advisor.domain.clock import DAY, HOUR, WEEK
from advisor.slack.service import SlackService
from advisor.store.backup import back_up
from advisor.store.version import FORMAT_VERSION
from tests.support.rig import Rig, policy
from tests.support.slack import TOKENS, Slack


def sample(version):
    return Path(__file__).with_name(f"version-{version}.db.xz")


def live_a_day(rig, tell_slack):
    """Leaves proposals that are verified, rejected, rolled back, pending and applied, and a message unsent."""
    rig.store.belong_to(rig.policy.cluster.name)
    rig.run()
    tell_slack()
    rig.approve("etl")
    mistake = rig.approve("search")
    decisions.reject(rig.store, rig.pending("emails").id, "tester", rig.now, "Not before the sale.")
    rig.run(HOUR)
    decisions.roll_back(rig.store, mistake.id, "tester", rig.now)
    decisions.snooze(rig.store, rig.pending("checkout").id, "tester", rig.now, WEEK)
    rig.run(2 * DAY)
    gold = drafting.tier_target(rig.policy, "emails", "gold")
    drafting.override(rig.store, rig.policy, gold, "tester", rig.now, 4 * HOUR, "A campaign.")
    decisions.pause(rig.store, "tester", rig.now, "A migration.")
    rig.settle()
    tell_slack()


def main():
    os.environ.update(TOKENS)
    with TemporaryDirectory() as folder:
        rig = Rig(Path(folder), policy("approve"), before=8 * DAY, brokers=3)
        with Slack(rig.clock) as slack, closing(rig.store):
            rig.policy = policy("approve", f"slack: {slack.section()}")
            service = SlackService(rig.path, lambda: rig.policy, rig.clock)
            live_a_day(rig, service.run_once)
            service.stop()
        back_up(rig.path, copy := Path(folder, "copy.db"))
        size = sample(FORMAT_VERSION).write_bytes(lzma.compress(copy.read_bytes()))
    print(f"Wrote {sample(FORMAT_VERSION).name}, {size:,} bytes.")


if __name__ == "__main__":
    main()
