"""A strict stand-in for Slack on loopback: the Web API, Socket Mode, webhooks, and people who click and type."""

import json
import threading
import time
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count
from pathlib import Path
from urllib.parse import parse_qsl

import yaml

from tests.support.slack_blocks import InvalidBlocks, check_message, check_view
from tests.support.slack_socket import WebSocket

CHANNEL = "C0QUOTAS"
TOKENS = {"SLACK_BOT_TOKEN": "xoxb-secret-of-the-bot", "SLACK_APP_TOKEN": "xapp-secret-of-the-app"}
MANIFEST = yaml.safe_load((Path(__file__).parents[2] / "deploy/slack-manifest.yaml").read_text())
HANG_UP = "hang up"  # closes the connection with no answer

_PAGE = 3  # Slack may return fewer messages than were asked for
_SCOPES = {
    "chat.postMessage": "chat:write",
    "chat.update": "chat:write",
    "conversations.history": "channels:history",
    "conversations.replies": "channels:history",
    "usergroups.users.list": "usergroups:read",
    "files.getUploadURLExternal": "files:write",
    "files.completeUploadExternal": "files:write",
}


def eventually(probe, seconds=30):
    deadline = time.monotonic() + seconds
    while not (found := probe()):
        assert time.monotonic() < deadline, "It never happened."
        time.sleep(0.01)
    return found


class Refusal(Exception):
    pass


@dataclass
class Fault:
    method: str  # a method's name, "upload", "webhook", "socket" or "*"
    outcome: object  # an HTTP status, one of Slack's error codes, or HANG_UP
    times: float
    applied: bool  # the request is carried out first


@dataclass
class Posted:
    body: dict
    ts: str = ""  # none for a private reply or a webhook's message
    file: bytes = b""
    edits: int = 0

    @property
    def text(self):
        """All that a reader sees, but the buttons."""
        parts = [p for b in self.body.get("blocks", ()) for p in (b.get("text"), *b.get("elements", ())) if p]
        return "\n".join(part["text"] for part in parts if part["type"] == "mrkdwn")

    @property
    def buttons(self):
        parts = [p for b in self.body.get("blocks", ()) for p in (b.get("accessory"), *b.get("elements", ())) if p]
        return [part for part in parts if part["type"] == "button"]

    @property
    def labels(self):
        return [button["text"]["text"] for button in self.buttons]

    def button(self, label, index=0):
        return [button for button in self.buttons if button["text"]["text"] == label][index]


@dataclass
class Interaction:
    """A click or a command, and what came of it."""

    id: str
    user: str
    acknowledged: bool = False
    replies: list = field(default_factory=list)
    form: dict | None = None

    def reply(self, index=0):
        return eventually(lambda: self.replies[index:])[0]


class Slack:
    def __init__(self, clock):
        self.groups = {}
        self.scopes = set(MANIFEST["oauth_config"]["scopes"]["bot"])
        self.posted, self.hooked, self.calls, self.violations, self.faults, self.sockets = [], [], [], [], [], []
        self._clock = clock
        self._interactions, self._uploads = {}, {}
        self._numbers = count(1)
        self._lock = threading.RLock()
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.slack = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *error):
        self._server.shutdown()
        self.cut_sockets()
        self._server.server_close()
        assert not self.violations

    def cut_sockets(self):
        for socket in list(self.sockets):
            socket.cut()
            eventually(lambda socket=socket: socket not in self.sockets)

    def section(self, **more):
        """The policy's `slack` section, on one line."""
        return json.dumps({"channel": CHANNEL, "api_url": f"{self.url}/api"} | more)

    def fail(self, method, outcome, times=1, applied=False):
        self.faults.append(Fault(method, outcome, times, applied))

    @property
    def channel(self):
        return self.thread(None)

    def thread(self, parent):
        return [message for message in self.posted if message.body.get("thread_ts") == (parent and parent.ts)]

    def click(self, user, button, private=False):
        interaction = self._begin(user)
        action = {key: button[key] for key in ("type", "action_id", "value")}
        payload = {"type": "block_actions", "user": {"id": user}, "actions": [action]}
        container = {"container": {"type": "message", "channel_id": CHANNEL, "is_ephemeral": private}}
        return self._send(interaction, "interactive", payload | container | self._ways_back(interaction))

    def submit(self, click, text):
        """Fills in the form that this click opened. Any reply comes to the click."""
        form = eventually(lambda: click.form)
        inputs = [block for block in form["blocks"] if block["type"] == "input"]
        values = {block["block_id"]: {block["element"]["action_id"]: {"value": text}} for block in inputs}
        payload = {"type": "view_submission", "user": {"id": click.user}, "view": form | {"state": {"values": values}}}
        self._send(self._begin(click.user), "interactive", payload)

    def command(self, user, text):
        interaction = self._begin(user)
        payload = {"command": "/quota", "text": text, "user_id": user, "channel_id": CHANNEL}
        return self._send(interaction, "slash_commands", payload | self._ways_back(interaction))

    def settle(self):
        """Waits until a service in this process has dealt with every click and command."""
        eventually(lambda: all(thread.name != "slack-answer" for thread in threading.enumerate()))

    def _begin(self, user):
        interaction = Interaction(str(next(self._numbers)), user)
        self._interactions[interaction.id] = interaction
        return interaction

    def _ways_back(self, interaction):
        return {"trigger_id": interaction.id, "response_url": f"{self.url}/response/{interaction.id}"}

    def _send(self, interaction, kind, payload):
        eventually(lambda: self.sockets)[-1].send({"type": kind, "envelope_id": interaction.id, "payload": payload})
        eventually(lambda: interaction.acknowledged)
        return interaction

    def converse(self, socket):
        socket.accept()
        for number, frame in enumerate(socket.frames()):
            if number == 0:
                socket.send({"type": "hello", "num_connections": len(self.sockets) + 1})
                self.sockets.append(socket)
            if "envelope_id" in frame:
                self._interactions[frame["envelope_id"]].acknowledged = True
        if socket in self.sockets:
            self.sockets.remove(socket)

    def fault_for(self, method):
        with self._lock:
            self.calls.append(method)
            fault = next((fault for fault in self.faults if fault.method in (method, "*") and fault.times > 0), None)
            if fault:
                fault.times -= 1
            return fault

    def answer(self, kind, name, token, body):
        with self._lock:
            try:
                return self._call(name, token, body) if kind == "api" else getattr(self, f"_{kind}")(name, body)
            except InvalidBlocks as problem:
                self.violations.append(str(problem))
                raise Refusal("invalid_blocks") from None

    def _call(self, method, token, body):
        if token != f"Bearer {TOKENS['SLACK_APP_TOKEN' if method == 'apps.connections.open' else 'SLACK_BOT_TOKEN']}":
            raise Refusal("invalid_auth")
        if method in _SCOPES and _SCOPES[method] not in self.scopes:
            raise Refusal("missing_scope")
        if body.get("channel", body.get("channel_id", CHANNEL)) != CHANNEL:
            raise Refusal("channel_not_found")
        return {"ok": True} | getattr(self, "_" + method.replace(".", "_").lower())(body)

    def _auth_test(self, body):
        return {"user": "quota-advisor", "team": "Example"}

    def _apps_connections_open(self, body):
        return {"url": f"{self.url.replace('http', 'ws')}/socket/link?ticket={next(self._numbers)}"}

    def _chat_postmessage(self, body):
        check_message(body)
        return {"channel": CHANNEL, "ts": self.add(body).ts}

    def _chat_update(self, body):
        check_message(body)
        message = self._message(body["ts"])
        message.body, message.edits = message.body | body, message.edits + 1
        return {}

    def _conversations_history(self, body):
        return self._page(self.channel[::-1], body)

    def _conversations_replies(self, body):
        return self._page(self.thread(self._message(body["ts"])), body)

    def _usergroups_users_list(self, body):
        if body["usergroup"] not in self.groups:
            raise Refusal("no_such_subteam")
        return {"users": self.groups[body["usergroup"]]}

    def _views_open(self, body):
        check_view(body["view"])
        self._interactions[body["trigger_id"]].form = body["view"]
        return {}

    def _files_getuploadurlexternal(self, body):
        file = f"F{next(self._numbers)}"
        self._uploads[file] = {"name": body["filename"]}
        return {"file_id": file, "upload_url": f"{self.url}/upload/{file}"}

    def _upload(self, file, body):
        self._uploads[file]["data"] = body

    def _files_completeuploadexternal(self, body):
        (file,) = json.loads(body["files"])
        upload = self._uploads.pop(file["id"])
        shared = self.add({"thread_ts": body["thread_ts"], "files": [file | {"name": upload["name"]}]})
        shared.file = upload["data"]
        return {"files": [file]}

    def _webhook(self, name, body):
        check_message(body)
        self.hooked.append(Posted(body))

    def _response(self, name, body):
        check_message(body)
        replies = self._interactions[name].replies
        if len(replies) == 5 or body["response_type"] != "ephemeral":
            raise InvalidBlocks("a response_url takes five replies, and ours are private")
        replies.append(Posted(body))

    def add(self, body):
        if body.get("thread_ts"):
            self._message(body["thread_ts"])
        self.posted.append(Posted(body, f"{self._clock.now().timestamp():.0f}.{next(self._numbers):06d}"))
        return self.posted[-1]

    def _message(self, ts):
        for message in self.posted:
            if message.ts == ts:
                return message
        raise Refusal("message_not_found")

    def _page(self, messages, query):
        hidden = {} if query.get("include_all_metadata") == "1" else {"metadata": {}}
        found = [m.body | {"ts": m.ts} | hidden for m in messages if float(m.ts) > float(query.get("oldest", 0))]
        first = int(query.get("cursor", 0))
        cursor = str(first + _PAGE) if found[first + _PAGE :] else ""
        return {"messages": found[first : first + _PAGE], "response_metadata": {"next_cursor": cursor}}


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        if self.server.slack.fault_for("socket"):
            self.send_error(503)
        else:
            self.server.slack.converse(WebSocket(self))

    def do_POST(self):
        slack = self.server.slack
        _, kind, name = self.path.split("/")
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if kind != "upload":
            body = json.loads(body) if body.startswith(b"{") else dict(parse_qsl(body.decode()))
        fault = slack.fault_for(name if kind == "api" else kind)
        try:
            if fault is None or fault.applied:
                answer = slack.answer(kind, name, self.headers["Authorization"], body)
            if fault is None:
                self._reply(200, answer or "ok")
            elif isinstance(fault.outcome, int):
                limited = {"ok": False, "error": "ratelimited"}
                self._reply(fault.outcome, limited if fault.outcome == 429 else f"<html>No {self.path}</html>")
            elif fault.outcome != HANG_UP:
                raise Refusal(fault.outcome)
        except Refusal as refusal:
            self._reply(*((200, {"ok": False, "error": str(refusal)}) if kind == "api" else (400, str(refusal))))

    def _reply(self, status, answer):
        is_text = isinstance(answer, str)
        self.send_response(status)
        self.send_header("Content-Type", "text/html" if is_text else "application/json; charset=utf-8")
        self.send_header("x-oauth-scopes", ",".join(self.server.slack.scopes))
        if status == 429:
            self.send_header("Retry-After", "45")
        self.end_headers()
        self.wfile.write((answer if is_text else json.dumps(answer)).encode())

    def log_message(self, *arguments):
        pass
