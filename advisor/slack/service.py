"""Slack, as the daemon sees it: something to start and stop. The two share nothing but the database."""

import logging
import sqlite3
import threading
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import Any

from advisor.domain.clock import Clock, SystemClock
from advisor.domain.errors import AdvisorError
from advisor.policy.schema import Policy
from advisor.slack import clicks, commands, follower
from advisor.slack.caller import Caller
from advisor.slack.chores import Chore
from advisor.slack.courier import Courier
from advisor.slack.listener import Listener
from advisor.slack.weekly import queue_digest
from advisor.store.database import Store

log = logging.getLogger(__name__)

# `stop` does not wait, so a service may still be finishing a message when the one that replaces it starts.
_SENDING = threading.Lock()
_DIGESTING = threading.Lock()


class SlackService:
    """Follows the policy as it changes, and does nothing while that has no `slack` section."""

    def __init__(self, database: Path, policy: Callable[[], Policy], clock: Clock) -> None:
        self._database = database
        self._policy = policy
        self._clock = clock
        self._listener = Listener(self._answer)
        self._socket = Chore("slack-socket", self._listen, SystemClock())  # a socket lives in real time
        self._digest = Chore("slack-digest", self._queue_digest, clock)
        self._outbox = Chore("slack-outbox", self._send, clock)
        self._chores = (self._socket, self._digest, self._outbox)

    @property
    def connected(self) -> bool | None:
        """None when there is no socket to keep, as with a webhook alone."""
        return self._listener.is_connected if _has_bot(self._policy()) else None

    @property
    def trouble(self) -> str | None:
        return next((chore.trouble for chore in reversed(self._chores) if chore.trouble), None)

    def start(self) -> None:
        if _has_bot(self._policy()):
            with self._store() as store:  # here, so that nothing the daemon does next passes for old history
                follower.begin(store, self._clock.now())
        for chore in self._chores:
            chore.start()

    def stop(self) -> None:
        """It waits for no reply from Slack. A message that is under way is looked for after the next start."""
        for chore in self._chores:
            chore.stop()
        self._listener.close()

    def run_once(self) -> None:
        """One pass of all that the threads do, on the caller's thread, in place of `start`."""
        for chore in self._chores:
            chore.run_once()

    def _store(self) -> closing[Store]:
        return closing(Store.open(self._database))

    def _listen(self) -> None:
        section = self._policy().slack
        if section and section.channel:
            self._listener.keep(section)
        if not (section and section.channel) or self._socket.is_stopped:
            self._listener.close()

    def _queue_digest(self) -> None:
        policy = self._policy()
        if policy.slack:
            with _DIGESTING, self._store() as store:
                queue_digest(store, policy, policy.slack.digest, self._clock.now())

    def _send(self) -> None:
        policy = self._policy()
        if policy.slack is None:
            return
        with _SENDING, self._store() as store:
            courier = Courier(store, policy, policy.slack, self._clock, lambda: self._outbox.is_stopped)
            if self._outbox.trouble:  # the journal waits until Slack is back, so that a backlog is grouped
                courier.deliver(files_wait=lambda: True)
            if policy.slack.channel:
                follower.begin(store, self._clock.now())
                follower.follow(store, policy, self._clock.now())
            courier.deliver(files_wait=lambda: _has_bot(policy) and follower.is_behind(store))

    def _answer(self, payload: dict[str, Any]) -> None:
        try:
            with self._store() as store:
                _dispatch(payload, store, self._policy(), self._clock)
        except Exception as error:
            log.warning("A request from Slack failed: %s", error, exc_info=not isinstance(error, AdvisorError))


def _has_bot(policy: Policy) -> bool:
    return policy.slack is not None and policy.slack.channel is not None


def _dispatch(payload: dict[str, Any], store: Store, policy: Policy, clock: Clock) -> None:
    kind = payload.get("type", "command")
    if policy.slack is None or kind not in ("command", "block_actions", "view_submission"):
        return
    user = payload["user_id"] if kind == "command" else payload["user"]["id"]
    response_url = (clicks.form_of(payload) if kind == "view_submission" else payload)["response_url"]
    caller = Caller(user, response_url, store, policy, policy.slack, clock)
    try:
        if kind == "command":
            commands.command(caller, payload["text"])
        elif kind == "block_actions":
            clicks.click(caller, payload)
        else:
            clicks.submit_reason(caller, payload)
    except sqlite3.Error as error:
        caller.refuse(AdvisorError(f"The database could not record that: {error}. Try again."))
    except AdvisorError as error:
        caller.refuse(error)
