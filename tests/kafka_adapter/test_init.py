import re

import pytest

from advisor.policy.loading import load_policy, parse_policy
from tests.support.commands import cli


@pytest.mark.parametrize(
    ("options", "kind", "history"),
    [
        ("", None, None),
        ("--bootstrap [::1]:9092", "kafka", None),
        ("--bootstrap a:1,b:2 --prometheus http://prometheus:9090", "kafka", "prometheus"),
        ("--kind google-managed --bootstrap a:1", "google-managed", "topics"),
        ("--kind confluent-cloud", "confluent-cloud", "confluent-cloud"),
    ],
)
def test_the_starter_loads_and_never_writes(folder, options, kind, history):
    result = cli("init", *options.split())
    policy = load_policy(folder / "policy.yaml")
    assert (policy.cluster.kind, policy.history and policy.history.kind, policy.mode) == (kind, history, "advise")
    assert ("quota-advisor check" if kind else "quota-advisor plan --history") in result.out


def test_its_examples_load_once_uncommented(folder):
    cli("init")
    text = re.sub(r"(?m)^( *)# (?=[a-z_]+:|  )", r"\1", (folder / "policy.yaml").read_text())
    policy = parse_policy(text)
    assert (policy.cluster.capacity.ingress, len(policy.tenants), policy.slack.channel) == (300e6, 3, "C0123ABC")


@pytest.mark.parametrize("name", ["prod #1: {eu}", "null", 'zoë "😀"', "two\nlines"])
def test_a_name_stays_text(folder, name):
    cli("init", "--name", name)
    assert load_policy(folder / "policy.yaml").cluster.name == name


def test_client_properties_are_found_from_a_policy_elsewhere(folder):
    (folder / "etc").mkdir()
    cli("init", "--policy", "etc/prod.yaml", "--client-properties", "client.properties")
    assert load_policy(folder / "etc" / "prod.yaml").cluster.client_properties == folder / "client.properties"


def test_it_never_overwrites(folder):
    (folder / "policy.yaml").write_text("mine")
    result = cli("init")
    assert (result.status, (folder / "policy.yaml").read_text()) == (2, "mine")
    assert "already exists" in result.err


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--kind kafka", "needs --bootstrap"),
        ("--bootstrap broker", "as host:port"),
        ("--kind confluent-cloud --bootstrap a:1", "leave out --bootstrap"),
        ("--prometheus prometheus:9090", "starts with http://"),
        ("--policy absent/policy.yaml", "Cannot write"),
    ],
)
def test_bad_options_write_nothing(folder, options, message):
    result = cli("init", *options.split())
    assert (result.status, list(folder.iterdir())) == (2, [])
    assert message in result.err
