"""A strict stand-in for Slack: its Web API, Socket Mode, and the requests that it signs."""

import hashlib
import hmac
import itertools
import json
import time
from contextlib import contextmanager
from urllib.parse import urlencode

from aiohttp import web
from django.test import Client
from slack_sdk.errors import SlackObjectFormationError
from slack_sdk.models.blocks import Block

from core.event_loop import wait_for
from tests.support import triggers
from tests.support.chat_apps import work
from tests.support.loopback import serving
from triggers.chat_apps.bots import check_bot, save_shared_bot, shared_bot
from triggers.slack.events import receive_payload
from triggers.slack.kind import SCOPES, UPLOAD_SCOPE

TEAM, BOT, CHANNEL = "T0ACME", "U0BOT", "C0SALES"
BOT_TOKEN, APP_TOKEN, SIGNING_SECRET = "xoxb-stand-in", "xapp-stand-in", "stand-in-signing-secret"
USER_TOKEN = "xoxp-stand-in"
SECRETS = {"bot_token": BOT_TOKEN, "signing_secret": SIGNING_SECRET}
WITH_SOCKET = SECRETS | {"app_token": APP_TOKEN}
NEEDS = {
    "auth.test": None,
    "apps.connections.open": None,
    "chat.postMessage": "chat:write",
    "chat.postEphemeral": "chat:write",
    "chat.update": "chat:write",
    "conversations.history": "im:history",
    "conversations.replies": "channels:history",
    "conversations.open": "im:write",
    "files.info": "files:read",
    "files.getUploadURLExternal": "files:write",
    "files.completeUploadExternal": "files:write",
    "reactions.add": "reactions:write",
    "users.info": "users:read",
    "users.lookupByEmail": "users:read.email",
}
TAKES_NO_JSON = {"users.info", "users.lookupByEmail", "conversations.replies", "files.info"}


def signed(body, secret=SIGNING_SECRET, age=0):
    stamp = str(int(time.time()) - age)
    mac = hmac.new(secret.encode(), f"v0:{stamp}:{body}".encode(), hashlib.sha256)
    return {"X-Slack-Request-Timestamp": stamp, "X-Slack-Signature": f"v0={mac.hexdigest()}"}


def words(message):
    """All that a message shows, as one string."""

    def walk(value):
        if isinstance(value, dict):
            if isinstance(value.get("text"), str):
                yield value["text"]
            value = list(value.values())
        if isinstance(value, list):
            for each in value:
                yield from walk(each)

    return "\n".join(walk(message.get("blocks") or message))


def buttons(message):
    rows = [each for each in message.get("blocks", ()) if each["type"] == "actions"]
    return {each["text"]["text"]: each for row in rows for each in row["elements"]}


class Refusal(Exception):
    """Its argument is Slack's error code."""


class Slack:
    def __init__(self):
        self.users, self.messages, self.ephemerals, self.reactions = {}, [], [], []
        self.calls, self.faults, self.scopes = [], {}, [*SCOPES, UPLOAD_SCOPE]
        self.uploads, self.shared_files = {}, []
        self.sockets, self.acknowledged, self.files = [], [], {}
        self.path = ""  # where the app has Slack send its requests
        self.socket_bot, self.described = None, {}
        self._ticks = itertools.count(int(time.time() * 1e6))
        for name in ("admin", "builder", "teammate", "visitor"):
            self.add_user(name)

    @contextmanager
    def running(self, settings):
        with serving(self._answer) as self.origin:
            settings.PINKFISH_SLACK_API_URL = f"{self.origin}/api/"
            yield self

    def add_user(self, name, email=None, **fields):
        self.users[f"U{name.upper()}"] = {
            "id": f"U{name.upper()}",
            "team_id": TEAM,
            "name": name,
            "is_email_confirmed": True,
            "profile": {"email": email or f"{name}@example.com"},
            **fields,
        }

    def install_shared(self, admin, secrets=SECRETS, **settings):
        bot = shared_bot(admin.organization, "slack")
        save_shared_bot(admin, bot, settings, secrets)
        check_bot(admin, bot)
        self.path = f"/slack/{admin.organization.slug}/events"
        self.socket_bot = bot if "app_token" in secrets else None
        return bot

    def install_dedicated(self, owner, agent, secrets=SECRETS, **settings):
        self.path = f"/slack/{owner.organization.slug}/sales-bot/events"
        fields = {"slug": "sales-bot", "secrets": secrets, "settings": settings}
        return triggers.trigger(owner, "slack", agent, **fields)

    def fail(self, method, status=200, error="", *, after_doing_it=False, **headers):
        """The next call of `method` fails."""
        self.faults.setdefault(method, []).append((status, error, after_doing_it, headers))

    # What people do.

    def write(self, name, text, channel=None, thread=None, **fields):
        """A message that is in Slack, but not yet delivered. With no channel it is direct."""
        user = f"U{name.upper()}"
        message = {"type": "message", "user": user, "text": text, "ts": self._ts(), **fields}
        message |= {"channel": channel or f"D{user}"} | ({"thread_ts": thread} if thread else {})
        self.messages.append(message)
        return message

    def upload(self, name, content):
        """What a message has in its `files`."""
        self.files[path := f"/files-pri/{TEAM}-F{len(self.files)}/download/{name}"] = content
        return {"name": name, "size": len(content), "url_private_download": self.origin + path}

    def upload_across(self, name, content):
        """The same in a Slack Connect channel."""
        self.described[file_id := f"F{len(self.files)}"] = self.upload(name, content)
        return {"id": file_id, "mode": "file_access", "file_access": "check_file_info"}

    def envelope(self, message, team=TEAM, **changes):
        return {
            "type": "event_callback",
            "team_id": team,
            "event_id": f"Ev{changes.get('type', 'message')}{message['ts']}",
            "authorizations": [{"team_id": team, "user_id": BOT, "is_bot": True}],
            "event": message | changes,
        }

    def deliver(self, payload, **headers):
        body, kind = json.dumps(payload), "application/json"
        if payload.get("type") == "block_actions":
            body, kind = urlencode({"payload": body}), "application/x-www-form-urlencoded"
        client = Client(enforce_csrf_checks=True)
        return client.post(self.path, body, kind, headers=signed(body) | headers)

    def say(self, name, text, channel=None, thread=None, **fields):
        """Write, deliver and work. Returns the message's ts."""
        message = self.write(name, text, channel, thread, **fields)
        for kind in ["message", *["app_mention"] * (bool(channel) and f"<@{BOT}>" in text)]:
            assert self.deliver(self.envelope(message, type=kind)).status_code == 200
        work()
        return message["ts"]

    def mention(self, name, text, thread=None):
        return self.say(name, f"<@{BOT}> {text}", CHANNEL, thread)

    def press(self, name, message, label, filled=None):
        """The payload of a click. `filled` has what was typed or chosen, by each field's label."""
        inputs = [each for each in message["blocks"] if each["type"] == "input"]
        assert set(filled or ()) <= {each["label"]["text"] for each in inputs}
        state = {
            each["block_id"]: _state(each["element"], (filled or {}).get(each["label"]["text"]))
            for each in inputs
        }
        return {
            "type": "block_actions",
            "team": {"id": TEAM},
            "user": {"id": f"U{name.upper()}"},
            "state": {"values": state},
            "actions": [{"action_id": "any", **buttons(message)[label], "action_ts": self._ts()}],
        }

    def click(self, *arguments):
        """For a bot in Socket Mode, as its socket hands the click on."""
        if self.socket_bot:
            receive_payload(self.socket_bot, self.press(*arguments), by_socket=True)
        else:
            assert self.deliver(self.press(*arguments)).status_code == 200
        work()

    def push(self, frame):
        wait_for(self.sockets[-1].send_json(frame))

    # What the bot did.

    def posted(self, channel=None):
        own = [each for each in self.messages if each["user"] == BOT]
        return [each for each in own if channel in (None, each["channel"])]

    def texts(self, channel=None):
        return [words(each) for each in self.posted(channel)]

    # The Web API.

    def _ts(self):
        return "{}.{:06}".format(*divmod(next(self._ticks), 1_000_000))

    async def _answer(self, request):
        if request.path == "/link":
            return await self._socket(request)
        if request.path.startswith("/upload/v1/"):
            self.uploads[request.path.rpartition("/")[2]]["content"] = await request.read()
            return web.Response(text="OK")
        if request.path in self.files:
            return self._download(request)
        method, is_json = request.path.removeprefix("/api/"), "json" in request.content_type
        sent = await request.json() if is_json else dict(await request.post())
        self.calls.append(method)
        faults = self.faults.get(method)
        status, error, goes_ahead, headers = faults.pop(0) if faults else (200, None, True, {})
        try:
            self._admit(request, method, is_json)
            result = goes_ahead and getattr(self, "_" + method.replace(".", "_").lower())(**sent)
        except Refusal as refusal:
            error = str(refusal)
        body = {"ok": True, **result} if error is None else {"ok": False, "error": error}
        headers = {name.replace("_", "-"): value for name, value in headers.items()}
        headers["x-oauth-scopes"] = ",".join(self.scopes)
        return web.json_response(body, status=status, headers=headers)

    def _admit(self, request, method, is_json):
        tokens = [APP_TOKEN] if method.startswith("apps.") else [BOT_TOKEN, USER_TOKEN]
        if request.headers.get("Authorization", "").removeprefix("Bearer ") not in tokens:
            raise Refusal("invalid_auth")
        if NEEDS[method] not in (None, *self.scopes):
            raise Refusal("missing_scope")
        if is_json and method in TAKES_NO_JSON:
            raise Refusal("invalid_arguments")

    def _download(self, request):
        self.calls.append("download")
        is_bot = request.headers.get("Authorization") == f"Bearer {BOT_TOKEN}"
        if is_bot and "files:read" in self.scopes:
            return web.Response(body=self.files[request.path])
        return web.Response(text="<html>", content_type="text/html")

    async def _socket(self, request):
        socket = web.WebSocketResponse()
        await socket.prepare(request)
        await socket.send_json({"type": "hello", "num_connections": 1})
        self.sockets.append(socket)
        try:
            async for frame in socket:
                self.acknowledged.append(frame.json()["envelope_id"])
        finally:
            self.sockets.remove(socket)
        return socket

    def _auth_test(self):
        return {"team": "Acme", "team_id": TEAM, "user_id": BOT, "bot_id": "B0BOT"}

    def _apps_connections_open(self):
        return {"url": self.origin.replace("http", "ws") + "/link?ticket=once"}

    def _users_info(self, user):
        if user not in self.users:
            raise Refusal("user_not_found")
        return {"user": self.users[user]}

    def _users_lookupbyemail(self, email):
        for user in self.users.values():
            if user["profile"]["email"].lower() == email and user["team_id"] == TEAM:
                return {"user": user}
        raise Refusal("users_not_found")

    def _files_info(self, file):
        if file not in self.described:
            raise Refusal("file_not_found")
        return {"file": {"id": file, **self.described[file]}}

    def _files_getuploadurlexternal(self, filename, length):
        self.uploads[file_id := f"F{self._ts()}"] = {"name": filename, "length": int(length)}
        return {"file_id": file_id, "upload_url": f"{self.origin}/upload/v1/{file_id}"}

    def _files_completeuploadexternal(self, files, channel_id):
        for each in json.loads(files):
            file = self.uploads.pop(each["id"], {})
            if len(file.get("content", b"")) != file.get("length"):
                raise Refusal("file_not_found")
            self.shared_files.append((channel_id, file["name"], file["content"]))
        return {"files": json.loads(files)}

    def _conversations_open(self, users):
        return {"channel": {"id": f"D{users}"}}

    def _conversations_history(self, channel, **span):
        return self._conversations_replies(channel, None, **span)

    def _conversations_replies(
        self, channel, ts, oldest, limit, inclusive="0", latest="9", include_all_metadata="0"
    ):
        hidden = {"channel"} if include_all_metadata == "1" else {"channel", "metadata"}
        found = [
            {name: value for name, value in each.items() if name not in hidden}
            for each in self.messages
            if each["channel"] == channel and ts in (each["ts"], each.get("thread_ts"))
            if oldest < each["ts"] < latest or (inclusive == "1" and each["ts"] in (oldest, latest))
        ]
        return {"messages": found[: int(limit)]}

    def _reactions_add(self, channel, timestamp, name):
        self.reactions.append((timestamp, name))
        return {}

    def _chat_postmessage(self, channel, **message):
        _check(message)
        message |= {"type": "message", "user": BOT, "bot_id": "B0BOT", "ts": self._ts()}
        self.messages.append(message | {"channel": channel})
        return {"channel": channel, "ts": message["ts"]}

    def _chat_postephemeral(self, channel, user, **message):
        _check(message)
        self.ephemerals.append((user, message["text"]))
        return {"message_ts": self._ts()}

    def _chat_update(self, channel, ts, **message):
        _check(message)
        for each in self.posted(channel):
            if each["ts"] == ts:
                each.update(message)
                return {"channel": channel, "ts": ts}
        raise Refusal("message_not_found")


def _check(message):
    if not message.get("text", "").strip():
        raise Refusal("no_text")
    if len(message["text"]) > 4000:
        raise Refusal("msg_too_long")
    blocks = message.get("blocks", [])
    try:
        # The SDK's models hold Slack's limits.
        for block in Block.parse_all(blocks):
            block.to_dict()
    except (SlackObjectFormationError, AttributeError, TypeError):
        raise Refusal("invalid_blocks") from None
    if len(blocks) > 50 or '"text": ""' in json.dumps(blocks):
        raise Refusal("invalid_blocks")


def _state(element, value):
    options = {each["text"]["text"]: each for each in element.get("options", ())}
    if element["type"] == "plain_text_input":
        state = {"value": element.get("initial_value") if value is None else value}
    elif element["type"] == "static_select":
        state = {"selected_option": options[value] if value else element.get("initial_option")}
    else:
        chosen = [options[each] for each in value or ()] or element.get("initial_options", [])
        state = {"selected_options": chosen}
    return {element["action_id"]: {"type": element["type"], **state}}
