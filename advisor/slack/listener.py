"""Keeps a Socket Mode connection, over which Slack sends clicks and commands."""

import select
import threading
from collections.abc import Callable
from typing import Any

from slack_sdk.socket_mode import SocketModeClient
from slack_sdk.socket_mode.client import BaseSocketModeClient
from slack_sdk.socket_mode.request import SocketModeRequest
from slack_sdk.socket_mode.response import SocketModeResponse

from advisor.policy.slack import SlackSection
from advisor.slack.api import SILENT, SlackApi, SlackError


class Listener:
    def __init__(self, answer: Callable[[dict[str, Any]], None]) -> None:
        self._answer = answer
        self._client: SocketModeClient | None = None
        self._opened_with: tuple[str, str] | None = None

    @property
    def is_connected(self) -> bool:
        """The SDK spins on a socket that the other end has closed, and takes half a minute to notice."""
        client = self._client
        socket = client.current_session.sock if client and client.current_session else None
        if socket is None or (number := socket.fileno()) < 0:
            return False
        hang_ups = select.poll()
        hang_ups.register(number, getattr(select, "POLLRDHUP", select.POLLHUP))
        return not hang_ups.poll(0)

    def keep(self, section: SlackSection) -> None:
        """Connects, unless it is connected with these settings. Raises an AdvisorError if it cannot."""
        settings = (section.api_url, section.app_token.read())
        if self.is_connected and settings == self._opened_with:
            return
        self.close()
        api = SlackApi(section)
        address = api.socket_address()
        # The SDK still renews a socket when Slack asks. After a failure it would retry blindly, and say nothing.
        client = SocketModeClient(settings[1], SILENT, api.client, auto_reconnect_enabled=False)
        client.socket_mode_request_listeners.append(self._receive)
        client.wss_uri = address
        self._client, self._opened_with = client, settings
        client.connect()
        if not client.is_connected():
            raise SlackError("its socket did not open", is_outage=True)

    def close(self) -> None:
        """The SDK takes seconds to wind down, which nobody need wait for."""
        if client := self._client:
            self._client = None
            threading.Thread(target=client.close, name="slack-close", daemon=True).start()

    def _receive(self, client: BaseSocketModeClient, request: SocketModeRequest) -> None:
        """Slack allows three seconds, so the work gets a thread of its own and waits for no other click."""
        if request.type in ("interactive", "slash_commands"):
            threading.Thread(target=self._answer, args=[request.payload], name="slack-answer", daemon=True).start()
        client.send_socket_mode_response(SocketModeResponse(request.envelope_id))
