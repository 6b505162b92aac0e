"""Every route and form acts once, in its page's organization. A new one is covered on arrival."""

import re
from fnmatch import fnmatch
from urllib.parse import urlsplit

import pytest
from asgiref.sync import async_to_sync
from channels.testing import WebsocketCommunicator
from django.conf import settings
from django.db import connection, transaction
from django.urls import get_resolver, resolve

from accounts.audit import OPERATOR
from accounts.members import add_member
from accounts.models import Member
from pinkfish.asgi import application, socket_routes
from tests.support.forms import Form, forms_on
from tests.support.routes import addresses
from tests.support.scene import CONTENT

# Adding a vendor's server would name a host that is not the test's own.
VENDORS = "/tools/new/?*"


def is_for_members(path):
    view = resolve(urlsplit(path).path).func
    return getattr(view, "login_required", True) and not view.__module__.startswith("allauth.")


def is_for_programs(path):
    return getattr(resolve(path).func, "csrf_exempt", False)


def every_path():
    return sorted({path for path, _ in addresses(get_resolver().url_patterns)})


@pytest.fixture
def twin(scene, builder, outsider):
    """The builder, made an admin, as a member of a second organization."""
    Member.objects.filter(pk=builder.pk).update(role="admin")
    return add_member(OPERATOR, outsider.organization, builder.email, "admin")


def switch(client, member):
    assert client.post(f"/organizations/{member.organization_id}/switch/").status_code == 302


def send_twice(client, form):
    """Both responses, and the tables that each wrote to. Nothing is kept."""
    cookies = {name: cookie.value for name, cookie in client.cookies.items()}
    written = []

    def note_table(execute, sql, *rest):
        written.extend(re.findall(r'^(?:INSERT.*? INTO|UPDATE|DELETE FROM) "(\w+)"', sql))
        return execute(sql, *rest)

    with transaction.atomic(), connection.execute_wrapper(note_table):
        for _ in range(2):
            written.clear()
            yield form.send(client), set(written) - {"accounts_submit"}
        transaction.set_rollback(True)
    client.cookies.clear()
    client.cookies.load(cookies)


def every_form(client, organization):
    """What a button could send to each route, and each form that a page really shows."""
    paths = [path for path in every_path() if not is_for_programs(path)]
    named = {"_organization": str(organization.pk)}
    forms = {(path, ()): Form(path, named | {"_submit_token": "one"}) for path in paths}
    for path in paths:
        for form in forms_on(client.get(path)):
            assert form.fields["_submit_token"], (path, form.action)
            assert not is_for_members(path) or form.fields.items() >= named.items(), path
            form.fields |= named | dict.fromkeys({"name", "message"} & set(form.fields), "Typed")
            forms[form.action, tuple(form.fields)] = form
    return [form for form in forms.values() if not fnmatch(form.action, VENDORS)]


@pytest.mark.postgres
def test_every_form_sent_twice_from_an_older_tab_acts_once_in_its_own_organization(
    twin, builder, signed_in
):
    client = signed_in(builder)
    forms = every_form(client, builder.organization)
    switch(client, twin)
    faults, acted = [], set()
    for form in forms:
        (first, written), (second, written_again) = send_twice(client, form)
        if is_for_members(form.action) and first.wsgi_request.member != builder:
            faults.append((form.action, "acted in the other organization"))
        if second.status_code != first.status_code:
            faults.append((form.action, first.status_code, "and then", second.status_code))
        if first.status_code >= 400 or first.streaming:
            continue
        if (second.content, second.get("Location")) != (first.content, first.get("Location")):
            faults.append((form.action, "got another response"))
        if written_again:
            faults.append((form.action, "wrote again to", written_again))
        if written:
            acted.add(form.action)
    assert not faults, "\n".join(map(str, faults))
    # The walk proves something only if its forms do act.
    assert acted >= {"/agents/new/", "/workflows/thing/run/", "/chat/new/thing/", "/tokens/"}
    assert any(action.startswith("/admin/") for action in acted)


def test_no_request_of_another_organizations_page_reaches_the_one_last_chosen(
    twin, builder, signed_in
):
    client, elsewhere = signed_in(builder), str(twin.organization_id)
    switch(client, builder)
    headers = {"X-Organization": elsewhere, "HX-Request": "true"}
    faults = []
    for path in every_path():
        if not is_for_members(path) or fnmatch(path, VENDORS):
            continue
        for method in ("GET", "POST"):
            with transaction.atomic():
                response = client.generic(method, path, "{}", "application/json", headers=headers)
                text = response.getvalue()
                transaction.set_rollback(True)
            if response.wsgi_request.member != twin or b"Marked-" in text:
                faults.append((method, path))
    assert not faults, "\n".join(map(str, faults))


@pytest.mark.django_db(transaction=True)
def test_every_socket_serves_the_organization_of_its_page(twin, builder, signed_in):
    client = signed_in(builder)
    switch(client, twin)
    cookie = f"sessionid={client.cookies['sessionid'].value}".encode()

    async def first_message(path, member):
        headers = [(b"origin", b"http://localhost"), (b"host", b"localhost"), (b"cookie", cookie)]
        address = f"{path}?_organization={member.organization_id}"
        socket = WebsocketCommunicator(application, address, headers)
        await socket.connect(30)
        message = await socket.receive_output(30)
        await socket.disconnect()
        return message.get("text", "")

    for path, names_object in addresses(socket_routes):
        if names_object:
            assert CONTENT in async_to_sync(first_message)(path, builder)
            assert async_to_sync(first_message)(path, twin) == ""


def test_every_script_sends_the_pages_headers_and_opens_sockets_through_page_js():
    scripts = list(settings.PACKAGE_DIR.parent.glob("*/static/*/*.js"))
    assert {"page.js", "chat.js"} <= {script.name for script in scripts}
    for script in scripts:
        source = script.read_text()
        requests = len(re.findall(r"\bfetch\(|\.open\(\"", source))
        assert source.count("requestHeaders(") >= requests, script.name
        assert "new WebSocket" not in source or script.name == "page.js", script.name
