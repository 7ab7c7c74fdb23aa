import json
import re
from dataclasses import replace
from datetime import UTC
from zoneinfo import ZoneInfo

import numpy as np
import pytest

from advisor.changes.drafting import draft
from advisor.changes.ledger import Ledger
from advisor.domain.clock import DAY, HOUR
from advisor.domain.history import STEP, Usage
from advisor.domain.plan import Episode, Standing
from advisor.domain.proposal import Origin, State
from advisor.domain.quota import DIRECTIONS, NO_QUOTA, Resource
from advisor.planning.plans import compute_plan
from advisor.planning.standing import InForce
from advisor.planning.subject import FileSubject
from advisor.planning.whatif import what_if
from advisor.reports.page import render_page
from advisor.reports.page.cluster import heat_maps
from advisor.reports.page.plots import Plot
from advisor.reports.page.traffic import read_traffic, replay_plan
from advisor.reports.phrases import minutes_full
from tests.support.commands import cli
from tests.support.reports import END, NO_CAPACITY, POLICY, POLICY_TEXT, START, simulated, write_csv

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def headline(page):
    return re.search("<h1>(.*)</h1>", page)[1]


def rows(page):
    return json.loads(re.search('id="rows">(.*?)</script>', page)[1])


def test_it_leads_with_who_starves_whom_and_what_to_do(daemon):
    page = render_page(daemon, POLICY)
    assert headline(page) == "etl is starving 3 tenants"
    assert re.findall(r"What to do</h3>\s*<p>(\w+ it \w+)", page) == ["Cap it at", "Give it silver"]
    assert [row[0] for row in rows(page)] == ["etl", "mail", "checkout", "search"]
    assert page.count('<rect class="episode"') == 14 + 21  # in the last two weeks, and in all three


def cap(daemon, at):
    store = daemon.store
    target = store.plans.latest().advice["etl"].target
    proposal = draft(POLICY, InForce(store, POLICY), target, None, Origin.PLAN, "", at)
    Ledger(store, at).file(replace(proposal, state=State.VERIFIED, original=NO_QUOTA, approved_at=at, applied_at=at))


def test_a_cap_in_force_is_shown_as_done(daemon):
    cap(daemon, END - HOUR)
    page = render_page(daemon, POLICY)
    assert headline(page) == "etl filled the cluster, until a cap stopped it"
    assert "In force since 21 March." in page


def test_a_cap_that_does_not_hold_is_not_called_done(daemon):
    cap(daemon, END - 3 * DAY)
    assert headline(render_page(daemon, POLICY)) == "etl is starving 3 tenants"


def test_an_old_plan_is_called_old(daemon):
    assert "not current" not in render_page(daemon, POLICY)
    assert "ended 3 days before the page was made" in render_page(replace(daemon, now=END + 3 * DAY), POLICY)


def test_small_tenants_are_merged_without_losing_a_byte(daemon):
    traffic, history = read_traffic(daemon, ["etl", "mail"]), simulated()
    assert (len(traffic.history.tenants), traffic.merged) == (3, 2)
    for direction in DIRECTIONS:
        np.testing.assert_allclose(traffic.history.total(direction), history.total(direction), rtol=1e-5)
    assert traffic.trends["search"].max() == history.usage[Resource.EGRESS].peak[1].max()


def test_the_merged_replay_is_close_to_the_full_one():
    subject = FileSubject(simulated())
    plan = compute_plan(subject, POLICY)
    merged = replay_plan(read_traffic(subject, ["etl", "mail"]), plan, POLICY, Standing()).after[Resource.INGRESS]
    full = what_if(subject, POLICY, [advice.target for advice in plan.advice.values()]).after[Resource.INGRESS]
    assert merged.max() == pytest.approx(full.max(), rel=0.03)
    assert np.abs(merged - full).mean() < 0.02 * full.mean()


def test_the_heat_map_is_on_the_policys_clock(daemon):
    ingress, egress = heat_maps(simulated(), daemon.store.plans.latest(), ZoneInfo("Asia/Tokyo"))
    for hours in ingress.days.values():
        assert {11, 12} <= {hour for hour, (style, _) in enumerate(hours) if style == "full"} <= {10, 11, 12}
    assert ingress.days["Mon"][11][1] == "Mon 11:00: 100 MB/s"
    assert not egress.is_ever_full


def test_a_gap_breaks_a_line_and_is_not_drawn_as_zero():
    plot = Plot("", START, START + 4 * HOUR, UTC, 100)
    plot.line("usage", START.timestamp() + 3600.0 * np.arange(5), np.array([100, 50, np.nan, 25, 0]))
    assert plot.marks[0].path == "M0 0 500 500h0M1500 750 2000 1000h0"


def test_time_in_which_both_directions_are_full_counts_once():
    episodes = [Episode(d, START + n * HOUR, START + (n + 2) * HOUR) for n, d in enumerate(DIRECTIONS)]
    assert minutes_full(episodes) == 180


def reshaped(change):
    history = simulated(troubled=False)
    return replace(history, usage={d: Usage.of(change(history.usage[d].mean.copy())) for d in DIRECTIONS})


def with_gaps(rates):
    rates[:, -2200:-20] = rates[1, ::2] = rates[2] = np.nan
    return rates


AWKWARD_HISTORIES = {
    "one direction": lambda: replace(
        simulated(False), usage={Resource.EGRESS: simulated(False).usage[Resource.EGRESS]}
    ),
    "gaps": lambda: reshaped(with_gaps),
    "silence": lambda: reshaped(np.zeros_like),
    "daily steps": lambda: simulated(False).resampled(DAY),
    "an hour": lambda: simulated(False).between(END - HOUR, END),
    "one step": lambda: simulated(False).between(END - STEP, END),
}


@pytest.mark.parametrize("policy", [POLICY, NO_CAPACITY], ids=["capacity", "no capacity"])
@pytest.mark.parametrize("shape", AWKWARD_HISTORIES)
def test_awkward_histories_make_a_whole_page(shape, policy):
    page = render_page(FileSubject(replace(AWKWARD_HISTORIES[shape](), signals={})), policy)
    unknown = "Quotas for 3 tenants, on a cluster of unknown capacity"
    assert headline(page) == ("Nobody is starving anybody" if policy is POLICY else unknown)
    assert len(rows(page)) == 3
    assert not re.search(r"\b(nan|inf|None)\b|-9223372036854775808", page)
    assert ("When it is busy" in page) == (shape != "daily steps")
    assert ("Peak ingress" in page) == (shape != "one direction")


def test_a_history_with_nothing_known_says_so():
    page = render_page(FileSubject(reshaped(lambda rates: rates * np.nan)), POLICY)
    assert headline(page) == "There is no traffic to report on yet"


@pytest.fixture
def files(folder):
    (folder / "policy.yaml").write_text(POLICY_TEXT)
    write_csv(folder / "history.csv", simulated().between(END - 8 * DAY, END))
    return folder


def test_report_writes_the_page_that_it_would_print_and_no_state(files):
    written = cli("report", "--history", "history.csv", "--format", "html", "--output", "page.html")
    assert (written.status, written.out, written.err) == (0, "", "Wrote page.html.\n")
    assert (files / "page.html").read_text() == cli("report", "--history", "history.csv").out
    assert headline((files / "page.html").read_text()).startswith("etl is starving")
    assert sorted(path.name for path in files.iterdir()) == ["history.csv", "page.html", "policy.yaml"]


def test_digest_takes_its_format_from_the_option_or_the_name(files, daemon):
    title = "Quotas on shop: the week to 21 March"
    assert cli("digest", "--history", "history.csv").out.startswith(f"# {title}\n")
    assert cli("digest", "--format", "json", "--owner", "S0DATA000").json["owner"] == "S0DATA000"
    assert cli("digest", "--output", "week.html").status == 0
    assert headline((files / "week.html").read_text()) == title


def test_an_output_that_cannot_be_written_is_one_message(files):
    result = cli("report", "--history", "history.csv", "--output", "missing/page.html")
    assert (result.status, result.err) == (2, "Cannot write missing/page.html: No such file or directory.\n")
