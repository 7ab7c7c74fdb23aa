"""Sends what is due in the outbox, each message once.

An attempt is recorded before it is made. If its outcome is never learned, the next attempt first looks in the
channel for the message's key.
"""

import logging
from collections.abc import Callable
from dataclasses import replace
from datetime import datetime

from advisor.domain.clock import Clock
from advisor.domain.errors import AdvisorError
from advisor.policy.schema import Policy
from advisor.policy.slack import SlackSection
from advisor.slack.api import SlackApi, SlackError, post_to_webhook
from advisor.slack.chores import backoff
from advisor.slack.contents import content_of, file_of
from advisor.store.database import Store
from advisor.store.outbox import Content, Kind, Message, Outbox

log = logging.getLogger(__name__)

_MOST_FAILURES = 8  # of a reply in a thread, unless Slack is down; all else is tried for ever
_BAD_BLOCKS = ("invalid_blocks", "invalid_blocks_format", "msg_blocks_too_long")
_NOT_EDITABLE = ("message_not_found", "cant_update_message", "edit_window_closed", "channel_not_found", "is_archived")


class Courier:
    """One pass over the outbox."""

    def __init__(
        self, store: Store, policy: Policy, section: SlackSection, clock: Clock, is_stopped: Callable[[], bool]
    ) -> None:
        self._store = store
        self._outbox = Outbox(store.connection)
        self._policy = policy
        self._section = section
        self._clock = clock
        self._is_stopped = is_stopped

    def deliver(self, files_wait: Callable[[], bool]) -> None:
        """Raises an AdvisorError if nothing can be sent for now. Files go last, and give way to anything new."""
        for message in sorted(self._outbox.due(self._clock.now()), key=lambda message: message.kind.is_file):
            if self._is_stopped() or (message.kind.is_file and files_wait()):
                return
            try:
                self._deliver(message)
            except Exception as error:
                if self._stops_everything(message, error):
                    raise
                self._set_aside(message.id, error)

    def _deliver(self, message: Message) -> None:
        if message.kind is Kind.DIGEST and self._section.webhook:
            self._send_to_webhook(message, self._section.webhook.read())
            return
        parent = self._outbox.get(message.parent) if message.parent else None
        channel, thread = (parent.channel, parent.ts) if parent else (self._section.channel, None)
        if channel is None or (parent and thread is None):
            self._outbox.save(message, due=None)
            return
        api = SlackApi(self._section)
        if message.tried_at:
            message = replace(message, tried_at=None, ts=self._look_for(api, message, message.tried_at, thread))
        if message.ts:
            self._edit(api, message)
        elif thread and message.kind.is_file:
            self._upload(api, replace(message, channel=channel), channel, thread)
        else:
            content = content_of(self._store, self._policy, message, self._clock.now())
            self._once(
                replace(message, channel=channel), content, lambda it: api.post(channel, it, message.key, thread)
            )

    def _look_for(self, api: SlackApi, message: Message, tried_at: datetime, thread: str | None) -> str | None:
        try:
            return api.find(message.channel or "", message.key, tried_at, thread)
        except SlackError as error:
            is_for_good = error.code == "missing_scope" or message.channel != self._section.channel
            if error.is_outage or not is_for_good:
                raise
            log.warning("Cannot tell whether a message reached Slack, so it may appear twice. %s", error)
            return None

    def _once(self, message: Message, content: Content | None, post: Callable[[Content], str | None]) -> None:
        if content is None:
            self._outbox.save(message, due=None)
            return
        ts = self._attempt(message, lambda: _simplifying(post, content))
        self._outbox.save(replace(message, content=content, ts=ts, failures=0), due=None)

    def _attempt(self, message: Message, send: Callable[[], str | None]) -> str | None:
        now = self._clock.now()
        self._outbox.save(replace(message, tried_at=now), due=now)
        try:
            return send()
        except SlackError as error:
            if not error.in_doubt:
                self._outbox.save(message, due=now)
            raise

    def _edit(self, api: SlackApi, message: Message) -> None:
        now, channel, ts = self._clock.now(), message.channel or "", message.ts or ""
        content = content_of(self._store, self._policy, message, now) if message.kind.is_live else None
        if content and content != message.content:
            try:
                _simplifying(lambda it: api.update(channel, ts, it), content)
            except SlackError as error:
                if error.code not in _NOT_EDITABLE:
                    raise
                self._outbox.save(replace(message, ts=None), due=now)  # posted afresh, if it still matters
                return
        self._outbox.save(replace(message, content=content or message.content, failures=0), due=None)

    def _upload(self, api: SlackApi, message: Message, channel: str, thread: str) -> None:
        if file := file_of(self._store, self._policy, message, self._clock.now()):
            name = f"{message.kind}-{message.key}.{file.extension}"
            self._attempt(message, lambda: api.upload(channel, thread, name, file.title, file.data))
        self._outbox.save(message, due=None)

    def _send_to_webhook(self, message: Message, url: str) -> None:
        if message.tried_at:  # a webhook's channel cannot be searched
            log.warning("Slack's webhook never answered for the digest. It is not sent again, lest it appear twice.")
            self._outbox.save(message, due=None)
            return
        content = content_of(self._store, self._policy, message, self._clock.now())
        self._once(message, content, lambda it: post_to_webhook(url, it))

    def _stops_everything(self, message: Message, error: Exception) -> bool:
        """Files and webhooks go to hosts of their own, whose trouble must not hold up a proposal."""
        if message.kind.is_file or (message.kind is Kind.DIGEST and self._section.webhook and self._section.channel):
            return False
        is_new = message.ts is None and message.parent is None
        return _is_outage(error) or (is_new and isinstance(error, AdvisorError))

    def _set_aside(self, number: int, error: Exception) -> None:
        """So that one message's trouble holds up no other."""
        message = self._outbox.get(number)
        failures = message.failures + 1
        is_hopeless = message.parent and failures >= _MOST_FAILURES and not _is_outage(error)
        due = None if is_hopeless else self._clock.now() + backoff(failures, error)
        self._outbox.save(replace(message, failures=failures), due)
        log.warning("A %s was not sent to Slack: %s", message.kind, error, exc_info=not isinstance(error, AdvisorError))


def _is_outage(error: Exception) -> bool:
    return isinstance(error, SlackError) and error.is_outage


def _simplifying(send: Callable[[Content], str | None], content: Content) -> str | None:
    """Should Slack tighten its limits, the news still gets through."""
    try:
        return send(content)
    except SlackError as error:
        if error.code not in _BAD_BLOCKS:
            raise
        return send(Content(f"{content.text}\nSlack refused the full message. See `quota-advisor status`.", []))
