import json
import time
from base64 import urlsafe_b64decode
from pathlib import Path

import pytest

from advisor.clusters.google import KAFKA_SCOPE, MONITORING_SCOPE, GoogleTokens, capacity
from advisor.domain.errors import ClusterError
from advisor.domain.quota import NO_QUOTA, Quota
from advisor.policy.cluster import GoogleSection
from advisor.policy.loading import load_policy
from tests.support.google_tokens import ACCOUNT

pytestmark = pytest.mark.filterwarnings("ignore:.*load_credentials_from_file")


def parts(token):
    header, claims, access = (urlsafe_b64decode(part + "==").decode() for part in token.value.split("."))
    return json.loads(header), json.loads(claims), access


def test_a_token_is_kept_until_it_nears_its_end(token_server):
    tokens = GoogleTokens(GoogleSection(credentials=token_server.credentials), MONITORING_SCOPE)
    token_server.lifetime = 60
    assert tokens.access_token().value == "access-1"
    token_server.lifetime = 3600
    assert [tokens.access_token().value for _ in range(3)] == ["access-2"] * 3
    assert token_server.scopes == [MONITORING_SCOPE] * 2


def test_the_brokers_token_wraps_the_access_token(token_server, monkeypatch):
    with monkeypatch.context() as far_from_utc:  # google-auth's expiry is naive UTC
        far_from_utc.setenv("TZ", "JST-9")
        time.tzset()
        token = GoogleTokens(GoogleSection(credentials=token_server.credentials), KAFKA_SCOPE).kafka_token()
    time.tzset()
    header, claims, access = parts(token)
    assert header == {"typ": "JWT", "alg": "GOOG_OAUTH2_TOKEN"}
    assert (claims["iss"], claims["sub"], access) == ("Google", ACCOUNT, "access-1")
    assert claims["exp"] == int(token.expires) == pytest.approx(claims["iat"] + 3600, abs=120)
    assert "=" not in token.value
    assert token.value not in repr(token)


def test_the_policy_may_name_the_principal(token_server):
    section = GoogleSection(credentials=token_server.credentials, principal="ada@acme.example")
    assert parts(GoogleTokens(section, KAFKA_SCOPE).kafka_token())[1]["sub"] == "ada@acme.example"


def test_a_revoked_key_is_reported_and_tried_again(token_server):
    tokens = GoogleTokens(GoogleSection(credentials=token_server.credentials), KAFKA_SCOPE)
    token_server.revoked = True
    with pytest.raises(ClusterError, match=r"no access token: invalid_grant: Invalid JWT Signature\. Check"):
        tokens.access_token()
    token_server.revoked = False
    assert tokens.access_token().value == "access-1"


@pytest.mark.parametrize(
    "content", [None, "hunter2", '["hunter2"]', '{"type": "service_account", "private_key": "hunter2"}']
)
def test_a_bad_key_file_is_one_message(tmp_path, content):
    if content:
        (tmp_path / "key.json").write_text(content)
    with pytest.raises(ClusterError, match=r"Check cluster\.google\.credentials") as refusal:
        GoogleTokens(GoogleSection(credentials=tmp_path / "key.json"), KAFKA_SCOPE).access_token()
    assert "hunter2" not in str(refusal.value)


def test_capacity_follows_the_sizing_rule():
    assert capacity(GoogleSection()) == NO_QUOTA
    assert capacity(GoogleSection(vcpus=3)) == Quota(16e6, 120e6)
    produced = consumed = capacity(GoogleSection(vcpus=12, replicas=2)).ingress
    assert produced * 2 + (consumed + produced * (2 - 1)) / 4 == 12 * 20e6


def test_the_ready_policy_loads():
    policy = load_policy(Path(__file__).parents[2] / "policies" / "google-managed.yaml")
    assert (policy.cluster.kind, policy.history.kind, policy.mode) == ("google-managed", "topics", "advise")
