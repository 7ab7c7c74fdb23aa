"""Prometheus as people run it: behind passwords and certificates, behind Thanos or Mimir, and out of order."""

import subprocess
from contextlib import closing
from datetime import UTC, datetime
from urllib.parse import parse_qs, urlsplit

import pytest

from advisor.domain.errors import InputError, SourceError
from advisor.domain.history import STEP, Signal
from advisor.domain.quota import Resource
from advisor.sources.prometheus import PrometheusSource
from tests.support.programs import free_ports, require
from tests.support.prometheus import Prometheus, history_policy, quota_series, serving

pytestmark = pytest.mark.kafka

START = datetime(2026, 3, 2, tzinfo=UTC)
PAST = quota_series("Produce", {"etl": [100, None], "web": [5, 5]}, START, STEP)
PASSWORD, PASSWORD_HASH = "open sesame", "$2b$04$oPLcZlK.TgislJumv5Z2Le1sAjWztUOszdQXAjxAI4PXT41wyRFJC"


def read(url, **settings):
    with closing(PrometheusSource(history_policy(url, **settings))) as source:
        return source.read(START, START + 2 * STEP, STEP)


def ingress(history):
    return str(history.usage[Resource.INGRESS].mean.tolist())


@pytest.fixture(scope="module")
def prometheus(tmp_path_factory):
    with Prometheus(tmp_path_factory.mktemp("plain"), past=PAST) as server:
        yield server


@pytest.fixture(scope="module")
def guarded(tmp_path_factory):
    """A server that wants both a certificate and a password, and the settings that satisfy it."""
    folder = tmp_path_factory.mktemp("guarded")
    for name in ("server", "client"):
        key = ("-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-keyout", f"{name}.key")
        subject = ("-subj", f"/CN={name}", "-addext", "subjectAltName=IP:127.0.0.1")
        command = [require("openssl", "openssl"), "req", "-x509", *key, *subject, "-out", f"{name}.pem"]
        subprocess.run(command, cwd=folder, check=True, capture_output=True)
    (folder / "password").write_text(PASSWORD)
    tls = {"cert_file": "../server.pem", "key_file": "../server.key", "client_ca_file": str(folder / "client.pem")}
    web = {
        "tls_server_config": tls | {"client_auth_type": "RequireAndVerifyClientCert"},
        "basic_auth_users": {"advisor": PASSWORD_HASH},
    }
    settings = {
        "tls": {"ca": f"{folder}/server.pem", "certificate": f"{folder}/client.pem", "key": f"{folder}/client.key"},
        "basic_auth": {"username": "advisor", "password": {"file": f"{folder}/password"}},
    }
    with Prometheus(folder, past=PAST, web=web) as server:
        yield server.url, settings


def test_mutual_tls_and_a_password(guarded):
    url, settings = guarded
    assert ingress(read(url, **settings)) == "[[100.0, 0.0], [5.0, 5.0]]"


def test_a_wrong_password_is_named_but_not_shown(guarded, monkeypatch):
    url, settings = guarded
    monkeypatch.setenv("PASSWORD", "not-the-password")
    with pytest.raises(SourceError, match=r"HTTP 401.*history\.basic_auth") as error:
        read(url, tls=settings["tls"], basic_auth={"username": "advisor", "password": {"env": "PASSWORD"}})
    assert "not-the-password" not in str(error.value)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"ca": None}, "certificate verify failed"),
        ({"certificate": None, "key": None}, "No answer from"),
        ({"key": "/lost"}, "no file at the path in history.tls.key"),
    ],
)
def test_trouble_with_certificates_is_one_message(guarded, change, cause):
    url, settings = guarded
    with pytest.raises(SourceError, match=cause):
        read(url, **settings | {"tls": settings["tls"] | change})


def test_mimir_and_thanos_get_their_headers_and_a_rotated_token(prometheus, tmp_path):
    seen = set()

    def gateway(request, form):
        fields = parse_qs(form or urlsplit(request.path).query)
        assert (fields["partial_response"], fields["dedup"]) == (["false"], ["true"])
        if "step" in fields:  # a query frontend would move a range that is off the grid
            assert float(fields["start"][0]) % min(float(fields["step"][0]), 300) == 0
        seen.add(tuple(request.headers[name] for name in ("Authorization", "X-Scope-OrgID", "THANOS-TENANT")))
        return prometheus.relay(request.command, request.path.removeprefix("/prometheus"), form)

    token, headers = tmp_path / "token", {"X-Scope-OrgID": "payments", "THANOS-TENANT": "eu"}
    with serving(gateway) as url:
        source = PrometheusSource(
            history_policy(f"{url}/prometheus", headers=headers, bearer_token={"file": str(token)})
        )
        for text in ("first", "second"):
            token.write_text(f"{text}\n")
            assert ingress(source.read(START, START + 2 * STEP, STEP)) == "[[100.0, 0.0], [5.0, 5.0]]"
    assert seen == {("Bearer first", "payments", "eu"), ("Bearer second", "payments", "eu")}


@pytest.mark.parametrize(
    ("remark", "partial", "etl"),
    [
        ({"warnings": ["no response from one store"]}, 1, "nan"),
        ({"isPartial": True}, 1, "nan"),
        ({"warnings": ["PromQL info: metric might not be a counter"]}, 0, "0.0"),
    ],
)
def test_a_partial_reply_is_marked_and_gives_no_zero(prometheus, remark, partial, etl):
    def gateway(request, form):
        status, body = prometheus.relay(request.command, request.path, form)
        return status, body | remark

    with serving(gateway) as url:
        history = read(url)
    assert history.signals[Signal.PARTIAL].tolist() == [partial, partial]
    assert ingress(history) == f"[[100.0, {etl}], [5.0, 5.0]]"


@pytest.mark.parametrize(
    ("status", "body", "message"),
    [
        (200, b"<html>Sign in</html>", "does not answer as Prometheus does"),
        (404, b"page not found", r"HTTP 404: page not found\. Check history\.url"),
        (401, b"no org id", "X-Scope-OrgID"),
        (200, {"status": "success", "data": ["kafka_server_quota_byte_rate"]}, "not a range of samples"),
        (200, {"status": "success", "data": 7}, "not a list of labels"),
    ],
)
def test_a_strange_reply_is_one_message(status, body, message):
    with serving(lambda request, form: (status, body)) as url, pytest.raises(SourceError, match=message):
        read(url)


def test_an_unreachable_server_is_one_message():
    with pytest.raises(SourceError, match=r"No answer from http://127\.0\.0\.1:\d+: Connection refused"):
        read(f"http://127.0.0.1:{free_ports(1)[0]}")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"headers": {"authorization": "Bearer x"}}, "a secret does not belong in the policy"),
        ({"labels": {'a="b"} or {c': "d"}}, "should match pattern"),
        ({"tls": {"key": "client.key"}}, "a key needs its certificate"),
        ({"owners": {"topics": [{"match": "a", "writer": "b"}]}}, "owners are for kind: topics"),
    ],
)
def test_mistakes_in_the_policy(settings, message):
    with pytest.raises(InputError, match=message):
        history_policy("http://127.0.0.1:1", **settings)
