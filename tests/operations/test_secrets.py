"""Secrets in the wrong place, and servers that echo them, as the commands report them."""

import html
import json
from contextlib import closing
from pathlib import Path
from urllib.parse import quote, quote_plus

import pytest

from advisor.clusters.http import JsonClient
from advisor.domain.errors import SourceError
from tests.support.commands import cli
from tests.support.installation import Installation
from tests.support.prometheus import serving

VALUE = 'a1/b+c "d"&<e>\\f=='
SPELLINGS = {
    "plain": str,
    "json": lambda text: json.dumps(text)[1:-1],
    "json twice": lambda text: json.dumps(json.dumps(text)[1:-1])[1:-1],
    "php": lambda text: json.dumps(text)[1:-1].replace("/", "\\/"),
    "go": lambda text: json.dumps(text)[1:-1].replace("&", "\\u0026").replace("<", "\\u003c"),
    "url": quote,
    "url twice": lambda text: quote(quote(text)),
    "form": lambda text: quote_plus(text).lower(),
    "html": html.escape,
    "upper case": str.upper,
    "cut short": lambda text: text[:-3],
}


def ask(answer, **headers):
    with serving(answer) as url, closing(JsonClient(url, SourceError, headers=headers)) as client:
        return client.request("POST", "/")


def install(folder, **history):
    tiers = {"gold": {"ingress": "64 MB/s", "egress": "192 MB/s"}}
    return Installation(folder, {"cluster": {"name": "test"}, "tiers": tiers, "history": history})


@pytest.mark.parametrize("status", [200, 302, 401, 500])
@pytest.mark.parametrize("spelling", SPELLINGS)
def test_an_echoed_header_is_removed(status, spelling):
    echo = f"Bad key {SPELLINGS[spelling](VALUE)}."
    assert ask(lambda *_: (status, echo.encode()), Key=VALUE).excerpt == "Bad key [secret]."
    assert ask(lambda *_: (status, {"error": echo}), Key=VALUE).body == {"error": "Bad key [secret]."}


def test_part_of_a_header_is_removed_even_where_the_excerpt_ends():
    assert ask(lambda *_: (401, b"." * 295 + b"hunter2"), Cookie="id=hunter2; a=b").excerpt.endswith(".[secr")


def test_an_echo_that_is_not_http_is_cleaned():
    def answer(request, form):
        request.wfile.write(f"Key: {request.headers['Key']}\r\n".encode())
        return 200, b""

    with pytest.raises(SourceError, match=r"Key: \[secret\]"):
        ask(answer, Key="hunter2")


def test_a_tenant_may_have_the_name_of_a_header_s_value():
    reply = ask(lambda *_: (200, {"data": ["payments"], "warnings": ["payments is slow"]}), Org="payments")
    assert reply.body == {"data": ["payments"], "warnings": ["[secret] is slow"]}


@pytest.mark.parametrize(
    ("path", "settings", "message"),
    [
        ("/hunter2/prometheus", {}, "/... refused a query"),
        ("", {"headers": {"X-Key": "Key hunter2"}}, "X-Key: [secret]"),
        ("", {"bearer_token": {"env": "hunter2"}}, "named by history.bearer_token is not set"),
        ("", {"bearer_token": {"file": "hunter2"}}, "named by history.bearer_token: No such file"),
        ("", {"basic_auth": {"username": "me", "password": {"env": "hunter2"}}}, "history.basic_auth.password"),
    ],
)
def test_no_command_shows_or_stores_a_token(folder, path, settings, message):
    def echo(request, form):
        return 403, f"{request.path.partition('?')[0]} X-Key: {request.headers['X-Key']}".encode()

    with serving(echo) as url:
        installation = install(folder, url=url + path, **settings)
        checked = cli("check").out
        with installation.daemon():
            pass
    for said in (checked, installation.log):
        assert message in said
        assert "hunter2" not in said
    assert not any(b"hunter2" in file.read_bytes() for file in Path().glob("quota-advisor.db*"))


@pytest.mark.parametrize(
    "settings",
    [
        {"cluster": {"name": "test", "kind": "kafka", "client_properties": "sasl.password=hunter2"}},
        {"cluster": {"name": "test", "kind": "kafka", "client_properties": "runs-on.properties"}},
        {"history": {"url": "http://127.0.0.1:9", "tls": {"certificate": "policy.yaml", "key": "hunter2"}}},
    ],
)
def test_a_secret_in_place_of_a_path_or_a_name_is_not_shown(folder, settings):
    lines = [
        "bootstrap.servers=127.0.0.1:9",
        "security.protocol=SASL_PLAINTEXT",
        "sasl.mechanism=PLAIN \\",
        "a=hunter2",
    ]
    Path("runs-on.properties").write_text("\n".join(lines))
    tiers = {"gold": {"ingress": "64 MB/s", "egress": "192 MB/s"}}
    Path("policy.yaml").write_text(json.dumps({"cluster": {"name": "test"}, "tiers": tiers} | settings))
    result = cli("check")
    assert (result.status, "hunter2" in (result.out + result.err).lower()) == (1, False)
