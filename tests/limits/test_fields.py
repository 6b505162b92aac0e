"""Each text field of every form and API body, filled to its limit and far past it.

A new form is covered on arrival. Only PostgreSQL enforces the length of a column.
"""

import re
import socket
from copy import deepcopy
from urllib.parse import urljoin

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.db import transaction
from django.urls import get_resolver, resolve
from lxml import html
from yarl import URL

from accounts.models import Member
from core import outbound
from tests.pinkfish.api.conftest import api  # noqa: F401
from tests.support.routes import addresses
from tests.support.scene import SLUG
from tests.test_every_route import among
from tools.calls.arguments import schema_error
from tools.embedded.provider import embedded_tools
from triggers.kinds import KINDS

pytestmark = pytest.mark.postgres

TOO_LONG = 100_001
TEXT_TYPES = {"text", "email", "url", "password", "search"}
TELLS_WHY = re.compile(
    r"at most|no more than|1 to \d|too long|not look like an API key|36 characters"
)
FAULTS = "//*[contains(@class, 'error') or @role='alert']//text()"
API_BODIES = {
    "/api/agents/{slug}/runs": {"message": "Hello"},
    "/api/coworker/runs": {"message": "Hello"},
    "/api/connections": {"server": SLUG, "api_key": "builder-key"},
}
# Bounded only by the size of a form.
UNBOUNDED = ["/accounts/password/* password*", "/resources/* text"]


@pytest.fixture
def own_servers_only(marked_upstream, model_server, monkeypatch):
    """Some forms contact a vendor or a provider."""
    route, look_up = outbound._route, socket.getaddrinfo
    own = [URL(each.url).origin() for each in (marked_upstream, model_server)]

    async def guarded(url, attempt):
        if url.origin() not in own:
            raise outbound.BlockedAddress(attempt.host, attempt.allow)
        return await route(url, attempt)

    def look_up_loopback(host, *arguments, **options):
        assert host == "127.0.0.1"
        return look_up(host, *arguments, **options)

    monkeypatch.setattr(outbound, "_route", guarded)
    monkeypatch.setattr(socket, "getaddrinfo", look_up_loopback)


def text_of(field, length):
    start, end = "", ""
    if field.get("type") == "email":
        end = "@example.com"
    elif field.get("type") == "url" or field.name.endswith("url"):
        start = "https://example.com/"
    return start + "x" * (length - len(start + end)) + end


def text_fields(form):
    return [
        field
        for field in form.xpath(".//*[self::input or self::textarea][@name][not(@disabled)]")
        if field.get("type", "text") in TEXT_TYPES
    ]


def filled_in(form):
    """What is needed besides the long value, so that it gets as far as the database."""
    values = {}
    for choice in form.xpath(".//select[@required]"):
        values[choice.name] = choice.xpath("string(.//option[@value != '']/@value)")
    for field in text_fields(form):
        if "required" in field.attrib or field.name in ("api_key", "new_name"):
            values[field.name] = text_of(field, 24)
    values |= {name: value for name, value in form.form_values() if value}
    for button in form.xpath(".//button[@name='save']"):
        values["save"] = button.get("value")
    for upload in form.xpath(".//input[@type='file'][@required]"):
        values[upload.name] = SimpleUploadedFile("a.csv", b"key\n1\n")
    return values


def undone(request, *arguments):
    with transaction.atomic():
        response = request(*arguments)
        transaction.set_rollback(True)
    return response


def fields_on_pages(browser):
    paths = sorted({path for path, _ in addresses(get_resolver().url_patterns)})
    paths += [
        f"/triggers/new/{kind}/?{target}={SLUG}"
        for kind in KINDS
        for target in ("agent", "workflow")
    ]
    found = {}
    for path in paths:
        page = undone(browser.get, path)
        if page.status_code != 200 or b"<form" not in page.getvalue():
            continue
        for form in html.fromstring(page.text).xpath("//form[@method='post' or @hx-post]"):
            action = urljoin(path, form.get("hx-post") or form.get("action") or "")
            for field in text_fields(form):
                place = action.partition("?")[0]
                # The kinds of trigger share a route and several fields.
                found[resolve(place).route, field.name] = (
                    f"{place} {field.name}",
                    action,
                    form,
                    field,
                )
    return {place: rest for place, *rest in found.values()}


def fields_of_api(schema):
    for template, methods in schema["paths"].items():
        bodies = methods.get("post", {}).get("requestBody", {}).get("content", {})
        if body := bodies.get("application/json"):
            name = body["schema"]["$ref"].rpartition("/")[2]
            for key, rule in schema["components"]["schemas"][name]["properties"].items():
                if rule.get("type") == "string" and "format" not in rule:
                    yield template, key, rule.get("maxLength")


def refusal_in(response):
    if response.status_code >= 400:
        return response.text
    return " ".join(html.fromstring(response.text or "<p>").xpath(FAULTS))


def test_a_field_takes_a_value_up_to_its_limit_and_says_why_it_refuses_a_longer_one(
    scene, own_servers_only, builder, signed_in, api
):
    def submit(action, form, field, length):
        browser.cookies = deepcopy(session)
        values = filled_in(form)
        if row := re.match(r"form-\d+-", field.name):
            values |= {"source": "endpoints", f"{row[0]}name": "a"}
        return undone(browser.post, action, values | {field.name: text_of(field, length)})

    Member.objects.filter(pk=builder.pk).update(role="admin")
    browser, faults = signed_in(builder), {}
    session = deepcopy(browser.cookies)
    fields = fields_on_pages(browser)
    assert {"/admin/teams/add/ name", "/triggers/new/schedule/ cron"} <= fields.keys()
    for place, (action, form, field) in fields.items():
        # The test client raises what would be a 500.
        if limit := field.get("maxlength"):
            submit(action, form, field, int(limit))
        told = refusal_in(submit(action, form, field, TOO_LONG))
        if not (TELLS_WHY.search(told) or among(place, UNBOUNDED)):
            faults[place] = told[:200]

    callers = {scope: api(builder, scope) for scope in ("api", "approve")}
    paths = [path for path, _ in addresses(get_resolver().url_patterns)]
    in_api = list(fields_of_api(browser.get("/api/schema?format=json").json()))
    assert {"message", "name", "api_key", "reason"} <= {name for _, name, _ in in_api}
    for template, name, limit in in_api:
        [path] = {each for each in paths if among(each, [re.sub(r"{\w+}", "*", template)])}
        post = callers["approve" if "/approvals/" in path else "api"].post
        known = API_BODIES.get(template, {})
        if limit:
            undone(post, path, known | {name: "x" * limit})
        answer = undone(post, path, known | {name: "x" * TOO_LONG})
        if answer.status_code != 400 or not TELLS_WHY.search(answer.text):
            faults[f"{path} {name}"] = answer.text[:200]
    assert not faults, "\n".join(map(str, faults.items()))


def test_an_embedded_tool_says_why_it_refuses_a_long_argument():
    taken = set()
    for name, tool in embedded_tools().items():
        for key, rule in tool.input_schema.get("properties", {}).items():
            if "string" not in [each.get("type") for each in rule.get("anyOf", [rule])]:
                continue
            if told := schema_error({key: "x" * TOO_LONG}, {"properties": {key: rule}}):
                assert TELLS_WHY.search(told) or "is not one of [" in told, (name, key)
            else:
                taken.add(f"{name} {key}")
    assert taken == {"artifacts_write_artifact content", "filestore_write_file content"}
