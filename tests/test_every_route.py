"""Every registered route, as each kind of visitor. A new route is covered on arrival.

A route that names an object must refuse anyone who does not manage it, unless a list here says why.
"""

import io
import logging
import re
from fnmatch import fnmatch

import pytest
from asgiref.sync import async_to_sync
from channels.testing import WebsocketCommunicator
from django.core.management import call_command
from django.db import connection, transaction
from django.test import Client
from django.urls import get_resolver
from django.utils.regex_helper import normalize

from accounts.tokens import issue_token
from connections.models import Server
from pinkfish.asgi import application, socket_routes
from tests.support.routes import addresses, patterns
from tests.support.scene import CONTENT, NAME, SECRET

# Open without a sign-in, or guarded by a secret in the address.
PUBLIC = [
    "/.well-known/oauth-*",
    "/a2a/*",
    "/accounts/*",
    "/api/schema",
    "/approve/*",
    "/hooks/*",
    "/inbound-mail/*",
    "/invitations/*",
    "/oauth/client-metadata.json",
    "/oauth/register",
    "/oauth/revoke",
    "/oauth/token",
    "/setup/*",
    "/slack/*",
    "/teams/*",
]
# Their address names nothing that is anyone's own, or something that every member may see.
FOR_MEMBERS = [
    "/organizations/*",
    "/templates/*",
    "/oauth/*/callback",
    "/tools/new/*",
    "/triggers/new/*",
]
WITH_RUN = [
    "/api/*s/thing",
    "/api/*s/thing/runs",
    "/api/knowledge-bases/thing/documents*",
    "/chat/mentions/*",
    "/chat/new/*",
    "/connections/new/*",
    "/connections/thing/test/",
    "/monitor/agent/*",
    "/oauth/servers/*/start/",
    "/resources/files/*1/",
    "/resources/files/*/download/",
    "/resources/passages/*",
    "/resources/table/export.*",
    "/resources/thing/",
    "/tools/servers/thing/",
    "/tools/servers/thing/sync/",
    "/tools/sets/thing/",
    "/tools/skills/thing/",
    "/tools/skills/thing/export/",
    "/triggers/thing/",
    "/triggers/thing/fire/",
    "/triggers/thing/history/",
    "/workflows/thing/run/",
]
FOR_ADMINS = ["/admin/*", "/monitor/*", "/oauth/servers/*", "/tools/servers/*"]

REFUSALS = {401, 403, 404, 405}


def among(path, *lists):
    return any(fnmatch(path, pattern) for patterns in lists for pattern in patterns)


def walk(member, signed_in):
    """(method, path, names an object, response, text). Nothing that a request does is kept."""
    client = signed_in(member) if member else Client()
    session = client.cookies.copy()
    tokens = {
        scope: issue_token(member, member, "Walk", scope)[1]
        for scope in ("api", "approve", "knowledge")
        if member
    }
    for path, names_object in sorted(set(addresses(get_resolver().url_patterns))):
        scope = "approve" if re.match(r"/api/approvals/.*/(approve|reject)", path) else "api"
        scope = "knowledge" if path.startswith("/api/knowledge-bases") else scope
        is_api = path.startswith("/api/")
        headers = {"Authorization": f"Bearer {tokens[scope]}"} if is_api and member else {}
        for method in ("GET", "POST", "DELETE") if is_api else ("GET", "POST"):
            with transaction.atomic():
                client.cookies.update(session)
                response = client.generic(method, path, "{}", "application/json", headers=headers)
                text = response.getvalue().decode(errors="replace")
                transaction.set_rollback(True)
            yield method, path, names_object, response, text


@pytest.fixture
def full_log(caplog):
    caplog.set_level(logging.DEBUG)
    return caplog


def test_a_visitor_who_is_not_signed_in_gets_only_public_pages(scene, signed_in):
    faults = [
        (method, path, response.status_code)
        for method, path, _, response, text in walk(None, signed_in)
        if "Marked-" in text
        or not (
            among(path, PUBLIC)
            or response.status_code in REFUSALS
            or response.get("Location", "").startswith(("/accounts/login/", "/api/docs"))
        )
    ]
    assert not faults, "\n".join(map(str, faults))


@pytest.mark.parametrize(
    ("who", "may_reach", "may_not_see"),
    [
        (
            "outsider",
            ["/oauth/*/callback", "/tools/new/*", "/triggers/new/*", "/admin/chat-apps/slack/"],
            [NAME, CONTENT, SECRET],
        ),
        ("teammate", FOR_MEMBERS + WITH_RUN, [CONTENT, SECRET]),
        (
            "admin",
            FOR_MEMBERS + FOR_ADMINS + ["/connections/new/*", "/api/servers/*"],
            [CONTENT, SECRET],
        ),
    ],
)
def test_a_member_reaches_only_what_is_theirs_to_reach(
    scene, signed_in, request, who, may_reach, may_not_see
):
    member = request.getfixturevalue(who)
    faults = []
    for method, path, names_object, response, text in walk(member, signed_in):
        is_guarded = names_object or (path.startswith("/admin/") and not member.is_admin)
        # Someone who may see a thing is told why they may not delete it.
        is_harmless = method != "DELETE" or response.status_code == 409
        may_change = is_harmless and among(path, PUBLIC, may_reach)
        if is_guarded and not may_change and response.status_code not in REFUSALS:
            faults.append((method, path, response.status_code))
        faults += [(method, path, marker) for marker in may_not_see if marker in text]
    assert not faults, "\n".join(map(str, faults))


def test_a_planted_secret_is_in_no_page_log_prompt_export_or_database_dump(
    full_log, scene, signed_in, builder, model_server, marked_upstream
):
    assert SECRET in [call.credential for call in marked_upstream.calls]
    pages = list(walk(builder, signed_in))
    # The walks prove something only if the objects that they ask for are there.
    reached = {path for _, path, _, response, _ in pages if response.status_code not in REFUSALS}
    missed = {path for _, path, names_object, *_ in pages if names_object} - reached
    admins_only = ["/admin/*", "*/client/", "*/exceptions/", "/tools/servers/*/approvals/"]
    # The walk cannot sign a link. tests/triggers/test_delivery.py tries one as each kind of viewer.
    signed = ["/triggers/files/get/*"]
    missed = sorted(path for path in missed if not among(path, PUBLIC, admins_only, signed))
    assert not missed, "\n".join(missed)
    assert any(CONTENT in text for *_, text in pages)

    exported = io.StringIO()
    call_command("export", "acme", stdout=exported)
    with connection.cursor() as cursor:
        tables = connection.introspection.table_names()
        dump = [
            cursor.execute(f'SELECT * FROM "{table}"') and cursor.fetchall() for table in tables
        ]
    places = {
        "pages": [text for *_, text in pages],
        "log": [each.getMessage() for each in full_log.get_records("setup") + full_log.records],
        "prompts": [each.body for each in model_server.requests],
        "export": exported.getvalue(),
        "dump": dump,
    }
    assert CONTENT in str(places["dump"]) and CONTENT in str(places["prompts"])
    assert [place for place, content in places.items() if SECRET in str(content)] == []


@pytest.mark.django_db(transaction=True)
def test_a_socket_carries_content_to_its_owner_alone(
    scene, signed_in, builder, teammate, admin, outsider
):
    async def first_message(path, cookie):
        headers = [(b"origin", b"http://localhost"), (b"host", b"localhost"), (b"cookie", cookie)]
        socket = WebsocketCommunicator(application, path, headers)
        is_open, _ = await socket.connect(30)
        message = await socket.receive_output(30) if is_open else {}
        await socket.disconnect()
        return message.get("text", "")

    for member in (None, outsider, teammate, admin, builder):
        session = signed_in(member).cookies["sessionid"].value if member else ""
        for path, names_object in addresses(socket_routes):
            text = async_to_sync(first_message)(path, f"sessionid={session}".encode())
            assert (CONTENT in text) == (member == builder and names_object), (member, path)
            assert SECRET not in text and not (text and member is None)
            assert not (text and names_object and member in (outsider, teammate))


def test_no_server_can_take_the_name_of_a_route():
    paths = (normalize(pattern)[0][0] for pattern in patterns(get_resolver().url_patterns))
    no_slugs = {"", ".well-known"}
    assert {path.partition("/")[0] for path in paths} - no_slugs <= Server.RESERVED_SLUGS
