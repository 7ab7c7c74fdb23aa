"""A SlackService beside a real store, with the Slack stand-in and a clock that the test moves."""

from dataclasses import replace
from datetime import UTC, datetime

from advisor.changes.drafting import draft, tier_target
from advisor.changes.ledger import Ledger
from advisor.changes.proposer import propose
from advisor.clusters.simulated import SimulatedCluster
from advisor.clusters.workloads import Timeline
from advisor.domain.clock import HOUR, WEEK
from advisor.domain.history import STEP
from advisor.domain.plan import Replay
from advisor.domain.proposal import Origin
from advisor.domain.quota import Quota
from advisor.domain.units import MB
from advisor.planning.plans import compute_plan
from advisor.planning.standing import InForce
from advisor.planning.subject import StoredSubject
from advisor.policy.loading import parse_policy
from advisor.slack.service import SlackService
from advisor.store.database import Store

NOW = datetime(2027, 3, 3, 12, tzinfo=UTC)  # a Wednesday
ANN, BOB, EVE, OWNERS, PLATFORM = "U0ANN", "U0BOB", "U0EVE", "S0OWNERS", "S0PLATFORM"
_POLICY = """
cluster: {{name: payments, kind: kafka, bootstrap: "127.0.0.1:1", writer: {writer}, capacity: {{ingress: 100 MB/s}}}}
mode: approve
timezone: Europe/Berlin
tiers:
  bronze: {{ingress: 2 MB/s, egress: 6 MB/s}}
  silver: {{ingress: 10 MB/s, egress: 30 MB/s}}
  gold: {{ingress: 100 MB/s, egress: 300 MB/s}}
tenants: [{{match: etl, owner: S0OWNERS}}]
guardrails: {{two_approvers: [{two_approvers}]}}
slack: {slack}
"""


class Desk:
    def __init__(self, folder, slack, clock):
        self.slack, self.clock = slack, clock
        self.store = Store.open(folder / "advisor.db", create=True)
        slack.groups[PLATFORM] = [BOB]
        self.configure()
        self.service = SlackService(self.store.path, lambda: self.policy, clock)

    def configure(self, writer="advisor", two_approvers="", **slack):
        section = self.slack.section(**{"approvers": [ANN, PLATFORM]} | slack)
        self.policy = parse_policy(_POLICY.format(writer=writer, two_approvers=two_approvers, slack=section))

    def restart(self):
        self.service.stop()
        self.service = SlackService(self.store.path, lambda: self.policy, self.clock)
        self.slack.cut_sockets()

    def close(self):
        self.service.stop()
        self.store.close()

    def run(self, after=0 * HOUR):
        """One pass. Returns the channel."""
        self.clock.sleep(after)
        self.service.run_once()
        return self.slack.channel

    def click(self, user, button, private=False):
        """Returns once it has been dealt with, and its outcome sent."""
        return self._finish(lambda: self.slack.click(user, button, private))

    def command(self, user, text):
        return self._finish(lambda: self.slack.command(user, text))

    def submit(self, click, text):
        return self._finish(lambda: self.slack.submit(click, text))

    def settle(self):
        self.slack.settle()
        return self.run()

    def _finish(self, act):
        interaction = act()
        self.settle()
        return interaction

    def file(self, *tenants, tier="silver", origin=Origin.PLAN, **fields):
        """A proposal for each tenant, in one transaction, as a plan files them."""
        summary = "Replayed on the last 28 days, starved minutes go from 900 to 0."
        replay = Replay(28, 900, 0, summary=summary, outcome="it is never throttled")
        with self.store.transaction():
            in_force, now, filed = InForce(self.store, self.policy), self.clock.now(), []
            for tenant in tenants:
                target = tier_target(self.policy, tenant, tier)
                proposal = draft(self.policy, in_force, target, None, origin, f"{tenant} peaks at 4 MB/s.", now)
                filed.append(self.ledger().file(replace(proposal, **{"replay": replay} | fields)))
            return filed

    def ledger(self):
        return Ledger(self.store, self.clock.now())

    def stored(self, proposal):
        return self.store.proposals.get(proposal.id)

    def load_history(self):
        """Two weeks in which the nightly etl starves checkout."""
        timeline = Timeline(NOW.replace(hour=0) - 2 * WEEK, 3 * WEEK)
        services = [timeline.service("checkout", 40 * MB), timeline.service("search", 3 * MB)]
        workloads = [*services, timeline.job("etl", 400 * MB, 2, HOUR / 2)]
        cluster = SimulatedCluster(timeline, workloads, Quota(100 * MB), self.clock)
        self.store.history.write(cluster.read(timeline.start, self.clock.now(), STEP))

    def plan(self):
        plan = compute_plan(StoredSubject(self.store, self.clock.now()), self.policy)
        with self.store.transaction():
            self.store.plans.save(plan)
        return propose(self.store, self.policy, plan, self.clock.now())
