"""Slack's Web API and webhooks. Nothing here retries, since the SDK's own retry can post twice."""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta
from http.client import HTTPException
from typing import Any
from urllib.error import URLError

from slack_sdk import WebClient, WebhookClient
from slack_sdk.errors import SlackApiError, SlackClientError

from advisor.domain.clock import MINUTE, SECOND
from advisor.domain.errors import AdvisorError
from advisor.policy.slack import SlackSection
from advisor.slack.markup import Block
from advisor.store.outbox import Content

TIMEOUT_SECONDS = 10
# The SDK logs whole requests and addresses, some of which are secrets. Every failure is reported from here instead.
SILENT = logging.Logger("slack_sdk")
SILENT.disabled = True

_EVENT = "quota_advisor_message"
_CLOCK_SKEW = 10 * MINUTE
_RATE_LIMITED = ("ratelimited", "rate_limited")
_MAYBE_DONE = ("fatal_error", "internal_error", "request_timeout")
_FIXES = {
    "invalid_auth": "Check the tokens: the bot's starts with xoxb-, and the app's with xapp-.",
    "not_allowed_token_type": "The bot's token starts with xoxb-, and the app's with xapp-.",
    "token_revoked": "Install the app again, and use its new token.",
    "channel_not_found": "Check slack.channel, and invite the bot to it with /invite.",
    "not_in_channel": "Invite the bot to the channel with /invite.",
    "is_archived": "Give slack.channel a channel that is not archived.",
    "missing_scope": "Give the app the scopes in deploy/slack-manifest.yaml, and install it again.",
    "no_such_subteam": "Check the ids in slack.approvers.",
    "plan_upgrade_required": "User groups need a paid plan; list the users' own ids in slack.approvers.",
}


class SlackError(AdvisorError):
    """Its message holds no token and no address."""

    def __init__(self, code: str, is_outage: bool = False, in_doubt: bool = False, wait: timedelta = SECOND) -> None:
        super().__init__(
            f"Slack {'is unavailable' if is_outage else 'refused'}: {code}. {_FIXES.get(code, '')}".strip()
        )
        self.code = code
        self.is_outage = is_outage  # anything else would fail too
        self.in_doubt = in_doubt  # it may have been carried out all the same
        self.wait = wait


class SlackApi:
    def __init__(self, section: SlackSection) -> None:
        self._section = section
        token, url = section.bot_token.read(), f"{section.api_url}/"
        self.client = WebClient(token, url, timeout=TIMEOUT_SECONDS, retry_handlers=[], logger=SILENT)

    def post(self, channel: str, content: Content, key: str, thread: str | None = None) -> str:
        """Returns the message's `ts`."""
        metadata = {"event_type": _EVENT, "event_payload": {"key": key}}
        with _calling():
            reply = self.client.chat_postMessage(channel=channel, thread_ts=thread, metadata=metadata, **_body(content))
        return str(reply["ts"])

    def update(self, channel: str, ts: str, content: Content) -> None:
        with _calling():
            self.client.chat_update(channel=channel, ts=ts, text=content.text, blocks=content.blocks, parse="none")

    def upload(self, channel: str, thread: str, filename: str, title: str, data: bytes) -> None:
        with _calling():
            self.client.files_upload_v2(channel=channel, thread_ts=thread, filename=filename, title=title, file=data)

    def find(self, channel: str, key: str, since: datetime, thread: str | None = None) -> str | None:
        """The `ts` of the message that was posted with this key, or that holds a file with it in its name."""
        oldest = f"{(since - _CLOCK_SKEW).timestamp():.6f}"
        query: dict[str, Any] = {"channel": channel, "oldest": oldest, "include_all_metadata": True, "limit": 200}
        with _calling():
            client = self.client
            pages = (
                client.conversations_replies(ts=thread, **query) if thread else client.conversations_history(**query)
            )
            return next((str(found["ts"]) for page in pages for found in page["messages"] if _has(found, key)), None)

    def members(self, group: str) -> list[str]:
        with _calling():
            return list(self.client.usergroups_users_list(usergroup=group)["users"])

    def open_form(self, trigger: str, view: Block) -> None:
        with _calling():
            self.client.views_open(trigger_id=trigger, view=view)

    def socket_address(self) -> str:
        with _calling():
            return str(self.client.apps_connections_open(app_token=self._section.app_token.read())["url"])

    def identity(self) -> tuple[str, str, set[str]]:
        """The bot's name, its workspace and its scopes."""
        with _calling():
            reply = self.client.auth_test()
        return reply["user"], reply["team"], set(re.findall(r"[\w:.]+", _header(reply.headers, "x-oauth-scopes")))


def post_to_webhook(url: str, content: Content) -> None:
    _send(url, _body(content))


def reply_privately(response_url: str, content: Content, replace: bool = False) -> None:
    """To whoever clicked or typed. With `replace`, in place of the message that they clicked in."""
    _send(response_url, _body(content) | {"response_type": "ephemeral", "replace_original": replace})


def _send(url: str, body: dict[str, Any]) -> None:
    with _calling():
        reply = WebhookClient(url, timeout=TIMEOUT_SECONDS, retry_handlers=[], logger=SILENT).send_dict(body)
    if reply.status_code != 200:
        error = _refusal(reply.status_code, reply.body, reply.headers)
        error.in_doubt = False  # there is no way to look, so an error is taken at its word
        raise error


def _body(content: Content) -> dict[str, Any]:
    return {"text": content.text, "blocks": content.blocks, "unfurl_links": False, "unfurl_media": False}


def _has(message: dict[str, Any], key: str) -> bool:
    in_metadata = message.get("metadata", {}).get("event_payload", {}).get("key") == key
    return in_metadata or any(key in file.get("name", "") for file in message.get("files", ()))


@contextmanager
def _calling() -> Iterator[None]:
    try:
        yield
    except SlackApiError as error:
        response = error.response
        raise _refusal(response.status_code, str(response.get("error")), response.headers) from None
    except URLError as error:  # urllib raises it only until the request has been sent
        raise SlackError(getattr(error.reason, "strerror", None) or "no connection", is_outage=True) from None
    except (OSError, HTTPException):
        raise SlackError("no answer", is_outage=True, in_doubt=True) from None
    except (SlackClientError, ValueError):
        raise SlackError("a token or an address is malformed") from None


def _refusal(status: int, said: str, headers: dict[str, Any]) -> SlackError:
    is_code = re.fullmatch(r"[a-z_]{1,60}", said) is not None  # else a proxy's page, which may quote the request
    code = said if is_code else f"HTTP {status}"
    if status == 429 or code in _RATE_LIMITED:
        seconds = _header(headers, "retry-after")
        return SlackError("ratelimited", is_outage=True, wait=SECOND * (int(seconds) if seconds.isdecimal() else 30))
    in_doubt = status >= 500 or code in _MAYBE_DONE or (status == 200 and not is_code)
    return SlackError(code, is_outage=in_doubt or code == "service_unavailable", in_doubt=in_doubt)


def _header(headers: dict[str, Any], name: str) -> str:
    return next((str(value) for key, value in headers.items() if key.lower() == name), "")
