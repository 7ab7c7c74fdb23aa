import socket
from base64 import b64encode
from contextlib import closing

import pytest

from advisor.clusters import http
from advisor.clusters.http import JsonClient
from advisor.domain.clock import SECOND
from advisor.domain.errors import SourceError
from tests.support.confluent import HANG


def request(url, method="GET", **options):
    with closing(JsonClient(url, SourceError, **options)) as client:
        return client.request(method, "/")


def test_a_timeout_is_one_plain_message(cloud):
    cloud.fail("POST", HANG)
    with pytest.raises(SourceError, match=f"^No answer from {cloud.url}: it timed out"):
        request(cloud.url, "POST", timeout=0.2 * SECOND)


def test_a_refused_connection_is_one_plain_message(monkeypatch):
    monkeypatch.setattr(http, "BACKOFF", 0)
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        with pytest.raises(SourceError, match=r": Connection refused\.$"):
            request(f"http://127.0.0.1:{unheard.getsockname()[1]}")


def test_an_error_page_that_echoes_the_credentials_is_cleaned(cloud):
    cloud.fail("GET", 400, body=f"Bad header\nBasic {b64encode(b'me:hunter2').decode()} (hunter2)")
    assert request(cloud.url, credentials=("me", "hunter2")).excerpt == "Bad header Basic [secret] ([secret])"


def test_a_malformed_token_is_not_quoted(cloud):
    with pytest.raises(SourceError, match="character that HTTP does not allow") as raised:
        request(cloud.url, credentials=lambda: "hunter2\nmore")
    assert "hunter2" not in str(raised.value)


def test_a_redirect_is_returned_and_not_followed(cloud):
    cloud.fail("GET", 302, headers=[("Location", f"{cloud.url}/elsewhere")])
    assert (request(cloud.url).status, len(cloud.calls)) == (302, 1)


def test_an_oversized_reply_is_refused(cloud, monkeypatch):
    monkeypatch.setattr(http, "MAX_REPLY_BYTES", 10**6)
    cloud.fail("GET", 200, body="x" * (10**6 + 1))
    with pytest.raises(SourceError, match="over the limit of 1 MB"):
        request(cloud.url)
