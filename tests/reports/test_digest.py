import json
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from advisor.changes.drafting import draft
from advisor.changes.ledger import Ledger
from advisor.domain.clock import DAY, HOUR, WEEK
from advisor.domain.errors import InputError
from advisor.domain.history import Usage
from advisor.domain.journal import Happening
from advisor.domain.plan import Accuracy, Finding, FindingKind
from advisor.domain.proposal import Origin, State, Undo
from advisor.domain.quota import Resource
from advisor.planning.standing import InForce
from advisor.planning.subject import FileSubject
from advisor.reports.digest import Digest, Section, build_digest
from advisor.reports.digest.content import one_line
from advisor.reports.digest.formats import as_json, as_markdown
from tests.support.reports import AWKWARD_NAMES, END, NO_CAPACITY, POLICY, renamed, simulated


def parts(digest):
    return {section.key: section for section in digest.sections}


def propose(subject, tenant, at, *states, note=""):
    """Files the plan's target for the tenant, and moves it through these states at once."""
    store, ledger = subject.store, Ledger(subject.store, at)
    advice = store.plans.latest([tenant]).advice[tenant]
    proposal = ledger.file(draft(POLICY, InForce(store, POLICY), advice.target, None, Origin.PLAN, advice.summary, at))
    for state in states:
        proposal = ledger.move(replace(proposal, approved_at=at, applied_at=at), state, note)
    return proposal


def change_plan(subject, **changes):
    subject.store.plans.save(replace(subject.store.plans.latest(), **changes))


def test_from_files_it_leads_with_what_to_do_and_knows_of_no_changes():
    digest = build_digest(FileSubject(simulated()), POLICY)
    assert digest.title == "Quotas on shop: the week to 21 March"
    assert digest.summary == ("This week: 7 episodes of a full cluster, 1 service throttled. 2 things worth doing.",)
    assert sorted(action.split()[:2] for action in digest.actions) == [["Cap", "etl"], ["Raise", "mail"]]
    assert list(parts(digest)) == ["starvation", "throttling", "growth", "loose_quotas", "capacity", "forecast"]
    assert all(section.last_week is not None for section in digest.sections if section.key != "capacity")


def test_figures_are_those_of_each_week(daemon):
    sections = parts(build_digest(daemon, POLICY))
    history = simulated()
    full = history.total(Resource.INGRESS).reshape(3, -1) > 99e6
    assert sections["starvation"].this_week == pytest.approx(5 * full[2].sum(), rel=0.1)
    assert sections["starvation"].last_week == pytest.approx(5 * full[1].sum(), rel=0.1)
    throttling = sections["throttling"]
    assert (throttling.this_week, throttling.last_week) == (5 * history.usage[Resource.INGRESS].throttled.sum(), 0)
    assert throttling.lines[1] == f"mail: {round(throttling.this_week / 60)} hours, up from none last week."


@pytest.mark.parametrize(("starved_minutes", "first"), [(1, "Raise mail"), (10_000, "Cap etl")])
def test_actions_are_ranked_by_the_harm_that_they_end(daemon, starved_minutes, first):
    episodes = daemon.store.plans.latest().episodes
    change_plan(daemon, episodes=tuple(replace(episode, starved_minutes=starved_minutes) for episode in episodes))
    assert build_digest(daemon, POLICY).actions[0].startswith(first)


def test_a_quiet_week_is_three_lines():
    assert as_markdown(build_digest(FileSubject(simulated(troubled=False)), POLICY)).splitlines() == [
        "# Quotas on shop: the week to 21 March",
        "A quiet week for 3 tenants: no starvation, no throttled service, nothing to do.",
        "No steady growth fills the cluster within a year.",
    ]


def test_a_quiet_week_claims_nothing_that_could_not_be_seen():
    history = simulated(troubled=False)
    bare = replace(history, signals={}, usage={Resource.EGRESS: Usage.of(history.usage[Resource.EGRESS].mean)})
    assert build_digest(FileSubject(bare), NO_CAPACITY).summary == (
        "A quiet week for 3 tenants: nothing to do.",
        "No capacity is known; set cluster.capacity in the policy.",
    )


def test_a_first_week_is_set_against_nothing():
    digest = build_digest(FileSubject(simulated().between(END - WEEK, END)), POLICY)
    assert [section.last_week for section in digest.sections] == [None] * 6


def test_old_history_is_no_quiet_week(daemon):
    digest = build_digest(replace(daemon, now=END + 9 * DAY), POLICY)
    assert digest.actions[0] == "Check that the advisor is running: its plan rests on history that ended 9 days ago."


def test_changes_say_whether_they_worked(daemon):
    propose(daemon, "mail", END - 9 * DAY, State.APPLIED, State.VERIFIED)
    propose(daemon, "checkout", END - 2 * DAY, State.APPLIED, State.VERIFIED)
    propose(daemon, "search", END - DAY, State.APPLIED, State.ROLLED_BACK, note="It was throttled.")
    useless = propose(daemon, "mail", END - DAY, State.APPLIED, State.VERIFIED)
    Ledger(daemon.store, END - HOUR).amend(useless, Happening.NO_HELP, "It seems to have helped nobody.")
    Ledger(daemon.store, END - HOUR).note(Happening.DRIFT, "Someone else changed the quota.", "etl")
    lines = parts(build_digest(daemon, POLICY))["changes"].lines
    assert lines[0] == "3 changes, up from 1 last week: 1 did not help, 1 rolled back, 1 worked."
    assert lines[1] == "Someone else changed the quota of etl; it was left as they set it."
    assert lines[3] == "search to gold: rolled back. It was throttled."
    assert lines[4] == "checkout to gold: worked."


def test_a_release_shows_no_id_and_is_why_no_proposal_waits(daemon):
    cap = replace(propose(daemon, "etl", END - DAY, State.APPLIED), undo=Undo("slack:U0ANN"))
    Ledger(daemon.store, END - HOUR).move(cap, State.ROLLED_BACK, "Released by slack:U0ANN. It waited for a step.")
    digest = build_digest(daemon, POLICY)
    assert parts(digest)["changes"].lines[1].endswith(": rolled back by a person. It waited for a step.")
    assert any(action.endswith(f"Proposal {cap.id} was rolled back.") for action in digest.actions)


def test_a_cap_that_has_ended_the_episodes_is_not_asked_for_again(daemon):
    propose(daemon, "etl", END - HOUR, State.APPLIED)
    assert [action.split(":")[0] for action in build_digest(daemon, POLICY).actions] == ["Raise mail to silver"]


def test_a_cap_that_does_not_hold_is_reported(daemon):
    propose(daemon, "etl", END - 3 * DAY, State.APPLIED)
    advice = daemon.store.plans.latest().advice
    change_plan(daemon, advice=advice | {"etl": replace(advice["etl"], current=advice["etl"].target.quota)})
    assert "Look into etl: its cap is in force, yet it filled ingress 7 times" in str(
        build_digest(daemon, POLICY).actions
    )


def test_waiting_proposals_are_set_against_those_of_a_week_ago(daemon):
    cap = propose(daemon, "etl", END - 8 * DAY)
    Ledger(daemon.store, END - DAY).move(propose(daemon, "search", END - 8 * DAY), State.REJECTED)
    propose(daemon, "checkout", END - 9 * DAY, State.REJECTED)
    digest = build_digest(daemon, POLICY)
    assert parts(digest)["proposals"].lines[0] == "1 proposal waiting, down from 2 last week."
    assert any(action.endswith(f"Proposal {cap.id} is waiting.") for action in digest.actions)


def test_the_plan_of_a_week_ago_is_remembered(daemon):
    plan = daemon.store.plans.latest()
    loose = [Finding(FindingKind.OVERSIZED, f"{name} is loose.", name) for name in ("search", "checkout")]
    for days_ago in range(20, -1, -1):
        accuracy = Accuracy(0.8, 0.9 - days_ago / 100)
        daemon.store.plans.save(replace(plan, end=END - days_ago * DAY, accuracy=accuracy, findings=(loose[0],)))
    change_plan(daemon, accuracy=Accuracy(0.8, 0.95), findings=tuple(loose))
    digest = build_digest(daemon, POLICY)
    assert parts(digest)["forecast"].lines == (
        "95% of hourly peaks stayed under the forecast's 95th percentile, up from 83% last week.",
        "Its error was 20% below that of repeating the week before.",
    )
    assert parts(digest)["loose_quotas"].lines[0].endswith("up from 1 last week.")
    assert digest.actions == ("Tighten the quota of checkout: it would not contain a runaway.",)


def test_a_long_list_is_cut_short(daemon):
    change_plan(daemon, findings=tuple(Finding(FindingKind.OVERSIZED, "x" * 5000, f"t{n}") for n in range(500)))
    lines = parts(build_digest(daemon, POLICY))["loose_quotas"].lines
    assert [len(line) for line in lines[1:-1]] == [700] * 5
    assert lines[-1] == "And 495 more."


@pytest.mark.parametrize(("owner", "own"), [("S0SHOP000", "checkout"), ("S0DATA000", "etl")])
def test_an_owner_learns_nothing_of_other_tenants(daemon, owner, own):
    everyone = simulated().tenants
    for tenant in everyone:
        propose(daemon, tenant, END - DAY, State.APPLIED, State.ROLLED_BACK, note=f"It hurt {', '.join(everyone)}.")
        propose(daemon, tenant, END - HOUR)
        Ledger(daemon.store, END - HOUR).note(Happening.DRIFT, "Someone else changed the quota.", tenant)
    digest = build_digest(daemon, POLICY, owner)
    assert [tenant for tenant in everyone if tenant in as_json(digest)] == [own]
    assert {key: section.this_week for key, section in parts(digest).items() if key != "starvation"} == {
        "throttling": 0,
        "changes": 1,
        "growth": 0,
        "loose_quotas": 0,
        "proposals": 1,
    }
    cause = "etl" if own == "etl" else "Another team's tenant"
    assert parts(digest)["starvation"].lines[1].startswith(f"{cause} filled ingress 7 times")


def test_an_owner_must_be_in_the_policy(daemon):
    assert build_digest(daemon, POLICY, "S0NONE000").summary[0] == "There is nothing to report."
    with pytest.raises(InputError, match="Its owners are S0DATA000, S0NONE000, S0SHOP000"):
        build_digest(daemon, POLICY, "S0TYPO000")


def test_json_holds_the_figures_beside_the_words(daemon):
    printed = json.loads(as_json(build_digest(daemon, POLICY)))
    assert (printed["start"], printed["end"]) == ("2027-03-15T00:00:00Z", "2027-03-22T00:00:00Z")
    assert printed["sections"][2] == {
        "key": "changes",
        "title": "Changes",
        "lines": ["No change, the same as last week."],
        "unit": "changes",
        "this_week": 0,
        "last_week": 0,
    }


def read_back(markdown):
    """The text of each block, which must hold no markup."""
    blocks = [token for token in MarkdownIt("js-default", {"html": True}).parse(markdown) if token.content]
    assert {child.type for block in blocks for child in block.children} == {"text"}
    return ["".join(child.content for child in block.children) for block in blocks]


def test_names_reach_the_digest_whole():
    offender, held = AWKWARD_NAMES[3], AWKWARD_NAMES[-1]
    texts = read_back(as_markdown(build_digest(FileSubject(renamed(etl=offender, mail=held)), POLICY)))
    assert any(text.startswith(f"Cap {offender} at ") for text in texts)
    assert any(text.startswith(f"Raise {held} to silver") for text in texts)


@given(st.sampled_from(AWKWARD_NAMES) | st.text("\\`*_[]()<>&~|#$@:/.-+=!1a \n", min_size=1))
def test_any_name_stays_text_in_markdown(name):
    line = one_line(f"{name} is here").strip()
    digest = Digest(line, END, END, (line,), (line,), (Section("key", "Title", (line, line), "", 0, 0),))
    assert read_back(as_markdown(digest)) == [line, line, "Worth doing", line, "Title", line, line]
