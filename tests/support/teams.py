"""A strict stand-in for Teams: Entra ID, the Bot Connector, and the activities that it signs."""

import itertools
import json
import re
import time
from contextlib import contextmanager
from datetime import UTC, datetime
from functools import cache

import jwt
from aiohttp import web
from cryptography.hazmat.primitives.asymmetric import rsa
from django.test import Client

from tests.support import triggers
from tests.support.chat_apps import work
from tests.support.loopback import serving
from triggers.chat_apps.bots import check_bot, save_shared_bot, shared_bot

APP, TENANT = "0a0a0a0a-1111-4222-8333-444444444444", "0b0b0b0b-1111-4222-8333-444444444444"
OTHER_TENANT = "0c0c0c0c-1111-4222-8333-444444444444"
IDS, SECRETS = {"app_id": APP, "tenant_id": TENANT}, {"client_secret": "stand-in~client.secret"}
ISSUER, BOT = "https://api.botframework.com", f"28:{APP}"
GROUP_CHAT, THREAD = "19:group@thread.v2", "19:sales@thread.tacv2;messageid=1"
PEOPLE = ("admin", "builder", "teammate", "visitor")
CONVERSATION = "/amer/v3/conversations/([^/]+)"
ROUTES = {
    "keys": "GET /keys",
    "domain": "GET /([^/]+)/v2.0/.well-known/openid-configuration",
    "token": "POST /([^/]+)/oauth2/v2.0/token",
    "open": "POST /amer/v3/conversations",
    "send": f"POST {CONVERSATION}/activities",
    "update": f"PUT {CONVERSATION}/activities/([^/]+)",
    "member": f"GET {CONVERSATION}/members/([^/]+)",
    "members": f"GET {CONVERSATION}/pagedMembers",
}


@cache
def key(name="teams"):
    return rsa.generate_private_key(65537, 2048)


def chat_with(name):
    return f"a:{name}"


def card_in(activity):
    return activity["attachments"][0]["content"]


def words(activity):
    """A message's markup, or the text on its card."""

    def lines(elements):
        for each in elements:
            yield from lines(each.get("items", ()))
            yield from (choice["title"] for choice in each.get("choices", ()))
            if "inlines" in each:
                yield "".join(run["text"] for run in each["inlines"])

    return activity.get("text") or "\n".join(lines(card_in(activity)["body"]))


def buttons(activity):
    return {each["title"]: each for each in card_in(activity)["actions"]}


class Refusal(Exception):
    """Its arguments are a status and a body."""


def refusal(status, code):
    return Refusal(status, {"error": {"code": code, "message": f"{code}."}})


class Teams:
    def __init__(self):
        self.people, self.activities, self.typing, self.calls, self.faults = {}, [], [], [], {}
        self.domains = {"example.com": TENANT, "partner.example": OTHER_TENANT}
        self.rosters = {GROUP_CHAT: list(PEOPLE), THREAD.partition(";")[0]: list(PEOPLE)}
        self.endorsements, self.tokens = ["skype", "msteams"], []
        self.not_installed_by = []  # people who know the bot from a group chat only
        self.path = ""  # the bot's messaging endpoint
        self._ids = itertools.count(1)
        for name in PEOPLE:
            self.add_person(name)

    @contextmanager
    def running(self, settings):
        with serving(self._answer) as origin:
            self.service_url = f"{origin}/amer/"
            settings.PINKFISH_TEAMS_LOGIN_URL = origin
            settings.PINKFISH_TEAMS_KEYS_URL = f"{origin}/keys"
            settings.PINKFISH_TEAMS_SERVICE_URLS = [origin]
            yield self

    def add_person(self, name, **fields):
        self.rosters[chat_with(name)] = [name]
        self.people[name] = {
            "id": f"29:{name}",
            "name": name.title(),
            "email": f"{name}@example.com",
            "userPrincipalName": f"{name}@acme.onmicrosoft.com",
            "tenantId": TENANT,
            "userRole": "user",
            **fields,
        }

    def install_shared(self, admin, **settings):
        bot = shared_bot(admin.organization, "teams")
        save_shared_bot(admin, bot, IDS | settings, SECRETS)
        check_bot(admin, bot)
        self.path = f"/teams/{admin.organization.slug}/messages"
        return bot

    def install_dedicated(self, owner, agent, **settings):
        self.path = f"/teams/{owner.organization.slug}/sales-bot/messages"
        fields = {"slug": "sales-bot", "secrets": SECRETS, "settings": IDS | settings}
        return triggers.trigger(owner, "teams", agent, **fields)

    def fail(self, route, status, **headers):
        """The next call of one of `ROUTES` fails. Showing that the bot types is not a `send`."""
        self.faults.setdefault(route, []).append((status, headers))

    # What people do.

    def token(self, *, signer=None, algorithm="RS256", **claims):
        """A claim given as None is left out."""
        usual = {"iss": ISSUER, "aud": APP, "serviceurl": self.service_url}
        usual |= {"nbf": int(time.time()), "exp": int(time.time()) + 3600}
        present = {name: value for name, value in (usual | claims).items() if value is not None}
        signer = None if algorithm == "none" else signer or key()
        return jwt.encode(present, signer, algorithm, {"kid": "first"})

    def write(self, name, text, conversation=None, *, tenant=TENANT, **fields):
        """An activity, not yet delivered. Outside a direct chat it mentions the bot."""
        conversation = conversation or chat_with(name)
        kind = {GROUP_CHAT: "groupChat"}.get(conversation, "channel")
        is_direct = conversation.startswith("a:")
        me = {"id": BOT, "name": "Pinkfish"}
        mention = {"type": "mention", "mentioned": me, "text": "<at>Pinkfish</at>"}
        return {
            "type": "message",
            "id": str(next(self._ids)),
            "timestamp": datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%f0Z"),
            "channelId": "msteams",
            "serviceUrl": self.service_url,
            "from": {"id": f"29:{name}", "name": name.title()},
            "recipient": me,
            "conversation": {
                "id": conversation,
                "tenantId": tenant,
                "conversationType": "personal" if is_direct else kind,
            },
            "channelData": {"tenant": {"id": tenant}},
            "text": text if is_direct else f"{mention['text']}&nbsp;{text}\n",
            "entities": [{"type": "clientInfo"}, *[mention] * (not is_direct)],
            "attachments": [{"contentType": "text/html", "content": f"<p>{text}</p>"}],
            **fields,
        }

    def deliver(self, activity, token=None):
        headers = {"Authorization": f"Bearer {self.token() if token is None else token}"}
        client = Client(enforce_csrf_checks=True)
        return client.post(self.path, json.dumps(activity), "application/json", headers=headers)

    def say(self, *arguments, **fields):
        assert self.deliver(self.write(*arguments, **fields)).status_code == 200
        work()

    def click(self, name, activity, label, filled=None):
        """`filled` has what was typed or chosen, by each input's label."""
        action, filled = buttons(activity)[label], filled or {}
        inputs = [each for each in card_in(activity)["body"] if "label" in each]
        labels = {each["id"]: each["label"].removesuffix(" (optional)") for each in inputs}
        assert set(filled) <= set(labels.values())
        value = {}
        if action.get("associatedInputs") != "none":
            value = {each["id"]: _value(each, filled.get(labels[each["id"]])) for each in inputs}
        submitted = {"value": value | action["data"], "entities": [], "attachments": []}
        self.say(name, "", activity["conversation"], replyToId=activity["id"], **submitted)

    # What the bot did.

    def posted(self, conversation=None):
        return [each for each in self.activities if conversation in (None, each["conversation"])]

    def texts(self, conversation=None):
        return [words(each) for each in self.posted(conversation)]

    # The services.

    async def _answer(self, request):
        for route, pattern in ROUTES.items():
            if found := re.fullmatch(pattern, f"{request.method} {request.path}"):
                return await self._serve(request, route, found.groups())
        return web.Response(status=404)

    async def _serve(self, request, route, parts):
        is_json = request.content_type == "application/json"
        sent = await request.json() if is_json else dict(await request.post() or request.query)
        if sent.get("type") == "typing":
            route = "typing"
        self.calls.append(route)
        if self.faults.get(route):
            status, headers = self.faults[route].pop(0)
            told = {name.replace("_", "-"): value for name, value in headers.items()}
            return web.json_response(refusal(status, "Fault").args[1], status=status, headers=told)
        try:
            bearer = request.headers.get("Authorization", "").removeprefix("Bearer ")
            if "/v3/" in request.path and bearer not in self.tokens:
                raise Refusal(401, {"message": "Authorization has been denied for this request."})
            body = getattr(self, f"_{route}")(sent, *parts)
        except Refusal as error:
            return web.json_response(error.args[1], status=error.args[0])
        return web.json_response(body) if body else web.Response(status=202)

    def _keys(self, _):
        public = jwt.algorithms.RSAAlgorithm.to_jwk(key().public_key(), as_dict=True)
        return {"keys": [public | {"kid": "first", "endorsements": self.endorsements}]}

    def _domain(self, _, domain):
        if domain not in self.domains:
            raise Refusal(400, {"error": "invalid_tenant"})
        return {"issuer": f"https://login.microsoftonline.com/{self.domains[domain]}/v2.0"}

    def _token(self, sent, tenant):
        grant = {"grant_type": "client_credentials", "scope": f"{ISSUER}/.default"}
        if tenant != TENANT:
            raise Refusal(400, {"error_description": "AADSTS90002: Tenant not found."})
        if sent != grant | SECRETS | {"client_id": APP}:
            told = "AADSTS7000215: Invalid client secret provided. Trace ID: 1"
            raise Refusal(401, {"error": "invalid_client", "error_description": told})
        self.tokens.append(f"access-token-{next(self._ids)}")
        return {"token_type": "Bearer", "expires_in": 3599, "access_token": self.tokens[-1]}

    def _open(self, sent):
        [member] = sent["members"]
        if sent["channelData"]["tenant"]["id"] != TENANT:
            raise refusal(400, "BadArgument")
        if member["id"].removeprefix("29:") in self.not_installed_by:
            raise refusal(403, "ForbiddenOperationException")
        return {"id": chat_with(member["id"].removeprefix("29:"))}

    def _typing(self, _, conversation):
        self.typing.append(conversation)

    def _send(self, sent, conversation):
        self._roster(conversation.partition(";")[0])
        _check(sent)
        self.activities.append(sent | {"id": f"1:{next(self._ids)}", "conversation": conversation})
        return {"id": self.activities[-1]["id"]}

    def _update(self, sent, conversation, activity_id):
        _check(sent)
        for each in self.posted(conversation):
            if each["id"] == activity_id:
                each.update(sent)
                return {"id": activity_id}
        raise refusal(404, "ActivityNotFoundInConversation")

    def _member(self, _, conversation, person_id):
        for each in self._roster(conversation):
            if each["id"] == person_id:
                return each
        raise refusal(404, "MemberNotFoundInConversation")

    def _members(self, sent, conversation):
        """At most two to a page."""
        start, roster = int(sent.get("continuationToken", 0)), self._roster(conversation)
        end = start + min(2, int(sent["pageSize"]))
        after = str(end) if roster[end:] else None
        return {"members": roster[start:end], "continuationToken": after}

    def _roster(self, conversation):
        if conversation not in self.rosters:
            raise refusal(404, "ConversationNotFound")
        return [self.people[name] for name in self.rosters[conversation]]


def _check(activity):
    from microsoft_teams import cards

    if len(json.dumps(activity, ensure_ascii=False).encode("utf-16")) > 100_000:
        raise refusal(413, "MessageSizeTooBig")
    if bool(activity.get("text")) == bool(activity.get("attachments")):
        raise refusal(400, "BadSyntax")

    # The SDK has a model of each kind of element, with its properties and their values.
    def check(element):
        group, _, name = element["type"].rpartition(".")
        model = getattr(cards, name + group)
        assert not model.model_validate(element).model_extra, element
        for holder in ("body", "items", "inlines", "actions"):
            for each in element.get(holder, ()):
                check(each)

    if "attachments" in activity:
        check(card_in(activity))


def _value(element, given):
    """What Teams submits for an input."""
    if given is None:
        given = element.get("value", "false" if element["type"] == "Input.Toggle" else "")
    elif element["type"] == "Input.Toggle":
        given = element["valueOn"] if given else "false"
    elif "choices" in element:
        values = {each["title"]: each["value"] for each in element["choices"]}
        given = ",".join(values[each] for each in ([given] if isinstance(given, str) else given))
    assert given or not element.get("isRequired"), f"Teams asks for {element['label']} first"
    return given
