from contextlib import suppress
from datetime import timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from advisor.domain.errors import InputError
from advisor.domain.limits import MAX_POLICY_BYTES
from advisor.domain.tenant import Entity
from advisor.domain.units import format_rate, parse_duration, parse_rate
from advisor.policy.loading import parse_policy

POLICY = "cluster: {name: prod}\ntiers:\n  bronze: {ingress: 2 MB/s, egress: 48 Mbit/s}\n"


def refusal(text):
    with pytest.raises(InputError) as caught:
        parse_policy(text)
    return str(caught.value)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_policy_saved_on_windows_reads_the_same(encoding):
    tier = parse_policy(POLICY.replace("\n", "\r\n").encode(encoding)).tiers["bronze"]
    assert (tier.ingress, tier.egress) == (2e6, 6e6)


def test_no_break_spaces_are_spaces():
    assert parse_policy(POLICY.replace(" ", "\N{NO-BREAK SPACE}")).fingerprint == parse_policy(POLICY).fingerprint


def test_a_key_with_nothing_after_it_is_absent():
    assert parse_policy(POLICY + "tenants:\nslack:\n").tenants == ()


def test_a_secret_file_that_is_not_text_is_named(tmp_path):
    (tmp_path / "token").write_bytes("hunter2".encode("utf-16"))
    policy = parse_policy(POLICY + "slack: {webhook: {file: token}}", tmp_path / "policy.yaml")
    with pytest.raises(InputError, match=r"slack\.webhook is not text in UTF-8"):
        policy.slack.webhook.read()


def test_a_variable_is_shown_only_if_it_is_our_default():
    slack = parse_policy(POLICY + "slack: {channel: C1, app_token: {env: hunter2}}").slack
    with pytest.raises(InputError, match=r"slack\.bot_token \(SLACK_BOT_TOKEN by default\) is not set"):
        slack.bot_token.read()
    with pytest.raises(InputError, match=r"named by slack\.app_token is not set"):
        slack.app_token.read()
    assert "hunter2" not in repr(slack)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("  gold: {ingress: 5, egress: 6 MB/s}", "needs a unit"),
        ("  gold: {ingress: 5 mb/s, egress: 6 MB/s}", "bytes or bits"),
        ("default_tier: gold", "there is no tier 'gold'"),
        ("timezon: UTC", "timezon: unknown key; did you mean timezone?"),
        ("tenants: [{match: a, mode: auto}]", "mode is advise"),
        ("tiers: {}", "given twice"),
        ("events: " + "[" * 30 + "]" * 30, "nested more than"),
        ("events: " + "[" * 2000 + "]" * 2000, "nested more than"),
        ("events: " + "{a: " * 2000, "nested more than"),
        ("tenants: [{match: a, managed:false}]", "space after the colon"),
        ("tenants: [{match: CN=etl,O=Acme}]", "quote the value"),
        ("tenants: [{match: \u201cetl\u201d}]", "curly quotes"),
        ("tenants: [{match: *-etl}]", "quote a value that starts with *"),
        ("guardrails: {min_history: 1M}", "minutes or months"),
        ("\tgold: {}", "not tabs"),
        (" gold: {}", "check the indentation"),
        ('default_tier: "C:\\Users"', "single quotes"),
    ],
    ids=lambda text: text[:20],
)
def test_a_mistake_is_reported_with_its_line(line, message):
    said = refusal(POLICY + line)
    assert "line 4" in said
    assert message in said


def test_an_alias_that_never_ends_and_a_huge_file_are_refused():
    assert "aliases expand" in refusal(POLICY + "events: &a [*a, *a]")
    assert "larger than" in refusal("#" * (MAX_POLICY_BYTES + 1))


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("slack: {channel: C1, bot_token: xoxb-hunter2}", "slack.bot_token: a secret does not belong"),
        ("slack: {channel: xoxb-hunter2}", "slack.channel: this is not the id"),
        ("slack: {channel: C1, api_url: 'https://a:hunter2@127.0.0.1'}", "slack.api_url: an address must not"),
        ("slack: {channel: C1, api_url: 'https://a:1/hunter2@127.0.0.1'}", "slack.api_url: an address must not"),
        ("history: {url: 'http://127.0.0.1?token=hunter2'}", "history.url: an address must not"),
        ("history: {url: 'http://127.0.0.1/#hunter2'}", "history.url: an address must not"),
        ("history: {url: 'http://127.0.0.1&token=hunter2'}", "history.url: an address starts"),
        ("history: {url: 'http://admin:hunter2'}", "history.url: an address starts"),
        ("history: {url: 'http://[hunter2]'}", "history.url: an address starts"),
        ("cluster: {name: a, kind: kafka, bootstrap: 'a:hunter2@127.0.0.1:1'}", "cluster.bootstrap: an address"),
        ("history: {tls: {key: '-----BEGIN PRIVATE KEY----- hunter2'}}", "history.tls.key: give the file's path"),
        ("slack: {webhook: {env: xoxb-hunter2}}", "slack.webhook.env: should match"),
        ("slack: {webhook: {env:hunter2}}", "slack.webhook: unknown key; put a space"),
        ("slack: {webhook: {hunter2}}", "slack.webhook: unknown key"),
        ("slack: {webhook: {env: a,hunter2}}", "slack.webhook: unknown key"),
        ("slack: {webhook: {hunter2, hunter2}}", "this key is given twice"),
        ("slack: {bot_token:hunter2}", "slack: unknown key"),
        ("history: {headers: {X-Key:hunter2}}", "history.headers: "),
        ("history: {headers: {X-Key: a,hunter2}}", "history.headers: "),
        ("slack: {webhook: {env: *hunter2}}", "not YAML"),
        ("slack: {webhook: {env: @hunter2}}", "not YAML"),
        ("slack: {webhook: {env: !hunter2!a b}}", "not YAML"),
        ('slack: {webhook: {env: "\\hunter2"}}', "not YAML"),
    ],
)
def test_a_secret_is_not_echoed(line, message):
    said = refusal(line)
    assert message in said
    assert "hunter2" not in said


@given(st.floats(1e3, 1e14))
def test_a_printed_rate_reads_back(rate):
    assert parse_rate(format_rate(rate)) == pytest.approx(rate, rel=0.006)


@given(st.integers(0, 999), st.integers(0, 999))
def test_the_parts_of_a_duration_add_up(hours, minutes):
    assert parse_duration(f"{hours}h {minutes} min") == timedelta(hours=hours, minutes=minutes)


@given(st.text(min_size=1), st.none() | st.text(min_size=1))
def test_any_name_reads_back(user, client):
    assert Entity.of(Entity(user, client).tenant) == Entity(user, client)


@given(st.integers(0, len(POLICY)), st.text(max_size=4))
def test_a_damaged_policy_is_read_or_refused(place, junk):
    with suppress(InputError):
        assert parse_policy(POLICY[:place] + junk + POLICY[place:]).tiers
