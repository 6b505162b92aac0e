"""Adding a REST API, and changing its description: by URL, as a file, or endpoint by endpoint."""

import json
import re
from contextlib import suppress
from copy import copy
from typing import Any

from django import forms
from django.db import transaction
from django.http import HttpResponse
from django.shortcuts import redirect, render

from accounts.access import MemberRequest
from connections.client import UpstreamError
from connections.models import Server
from connections.models.server import UPLOADED, validate_server_url
from connections.rest.description import JSON, METHODS
from connections.rest.importing import (
    MAX_DESCRIPTION_BYTES,
    Operations,
    decode_description,
    list_operations,
    set_description,
)
from connections.servers import add_server
from core.errors import Refused
from core.web.links import refusal_shown_on
from core.web.stale_saves import fingerprint, require_unchanged
from tools.servers.forms import NewServerForm
from tools.servers.sync import note_synced, store_tools
from tools.servers.views import changeable_server

MAX_ENDPOINTS = 50
# In a description that was made of the form: the form's rows, to show them again.
ROWS = "x-pinkfish-endpoints"


def _field(label: str, example: str, **options: Any) -> forms.CharField:
    widget = forms.TextInput({"placeholder": example})
    return forms.CharField(label=label, max_length=200, widget=widget, **options)


class EndpointForm(forms.Form):
    name = _field("Tool name", "get_order")
    summary = _field("What it does", "Read one order", required=False)
    method = forms.ChoiceField(choices=[(each, each.upper()) for each in METHODS], initial="get")
    path = _field("Path", "/orders/{id}")
    query = _field("Query parameters", "status, page", required=False)
    body = _field("Fields of the JSON body", "title, quantity", required=False)

    def clean_name(self) -> str:
        if not re.fullmatch(r"[\w.-]+", name := self.cleaned_data["name"], re.ASCII):
            raise forms.ValidationError("Use letters, digits, “_”, “-” and “.”.")
        return name

    def clean_path(self) -> str:
        if not re.fullmatch(r"/[^\s?#]*", path := self.cleaned_data["path"]):
            raise forms.ValidationError("Enter what follows the base address, from “/” up to “?”.")
        return path


Endpoints = forms.formset_factory(
    EndpointForm, extra=4, max_num=MAX_ENDPOINTS, absolute_max=MAX_ENDPOINTS, validate_max=True
)


class DescriptionForm(forms.Form):
    source = forms.ChoiceField(
        label="Its description",
        choices=[
            ("url", "OpenAPI or Swagger, at a URL"),
            ("file", "OpenAPI or Swagger, in a file"),
            ("endpoints", "There is none: I will describe a few endpoints"),
        ],
        initial="url",
    )
    openapi = forms.CharField(
        label="URL of the description",
        max_length=2000,
        required=False,
        widget=forms.TextInput({"placeholder": "https://example.com/openapi.json"}),
        help_text="JSON or YAML. It is read again every 15 minutes.",
    )
    file = forms.FileField(required=False, help_text="JSON or YAML.")

    def clean_openapi(self) -> str:
        if self.cleaned_data.get("source") != "url":
            return ""
        validate_server_url(self.cleaned_data["openapi"])
        return self.cleaned_data["openapi"]

    def clean_file(self) -> Any:
        if self.cleaned_data.get("source") == "file" and not self.cleaned_data["file"]:
            raise forms.ValidationError("Choose a file.")
        return self.cleaned_data["file"]


class NewApiForm(DescriptionForm):
    name = forms.CharField(max_length=100)
    for_everyone = NewServerForm.base_fields["for_everyone"]

    field_order = ["name", "for_everyone"]


def add(request: MemberRequest) -> HttpResponse:
    member = request.member
    form = NewApiForm(request.POST or None, request.FILES or None)
    endpoints = _endpoints(request, [])
    if _is_valid(form, endpoints):
        with refusal_shown_on(form):
            name, for_everyone = form.cleaned_data["name"], form.cleaned_data["for_everyone"]
            server = Server(organization=member.organization, owner=member, name=name)
            text, operations = _read(server, form, endpoints)
            with transaction.atomic():
                add_server(member, server, for_everyone=for_everyone)
                _store(request, server, form, text, operations)
            return redirect("tools:edit_server", server.slug)
    return render(request, "tools/api_description.html", {"form": form, "endpoints": endpoints})


def replace(request: MemberRequest, slug: str) -> HttpResponse:
    server = changeable_server(request.member, slug)
    if not server.openapi:
        return redirect("tools:server", server.slug)
    shown = {"description": server.openapi + server.uploaded_description}
    rows = _stored_rows(server)
    source = "endpoints" if rows else "file" if server.openapi == UPLOADED else "url"
    form = DescriptionForm(request.POST or None, request.FILES or None, initial={"source": source})
    endpoints = _endpoints(request, rows)
    if _is_valid(form, endpoints):
        with refusal_shown_on(form):
            require_unchanged(request.POST, shown)
            text, operations = _read(copy(server), form, endpoints)
            _store(request, server, form, text, operations)
            return redirect("tools:server", server.slug)
    context = {"server": server, "form": form, "endpoints": endpoints, "seen": fingerprint(shown)}
    return render(request, "tools/api_description.html", context)


def _endpoints(request: MemberRequest, rows: list[dict[str, str]]) -> Any:
    if request.POST.get("source") == "endpoints":
        # Without initial values, a row that was emptied counts as one that was never filled in.
        data = request.POST.dict() | {"form-INITIAL_FORMS": "0"}
        for number in range(MAX_ENDPOINTS):
            if not any(data.get(f"form-{number}-{each}") for each in ("name", "path")):
                data |= {f"form-{number}-{each}": "" for each in EndpointForm.base_fields}
                data[f"form-{number}-method"] = "get"
        return Endpoints(data)
    return Endpoints(initial=rows)


def _is_valid(form: DescriptionForm, endpoints: Any) -> bool:
    return form.is_valid() and (not endpoints.is_bound or endpoints.is_valid())


def _stored_rows(server: Server) -> list[dict[str, str]]:
    with suppress(ValueError, TypeError, RecursionError):
        if server.uploaded_description.startswith(f'{{"{ROWS}"'):
            return [dict(each) for each in json.loads(server.uploaded_description)[ROWS]]
    return []


def _read(server: Server, form: DescriptionForm, endpoints: Any) -> tuple[str, Operations]:
    """The text to store, and its operations. Raises `Refused` unless it has one that works."""
    given, text = form.cleaned_data, ""
    if given["source"] == "file":
        text = decode_description(given["file"].read(MAX_DESCRIPTION_BYTES + 1))
    elif given["source"] == "endpoints":
        text = _describe([row for row in endpoints.cleaned_data if row])
    server.openapi, server.uploaded_description = given["openapi"] or UPLOADED, text
    try:
        operations = list_operations(server)
    except UpstreamError as error:
        raise Refused(str(error)) from None
    if not operations:
        causes = "".join(f" {each['name']}: {each['cause']}" for each in operations.left_out[:3])
        raise Refused(f"It has no operation that can be a tool.{causes}")
    return text, operations


@transaction.atomic
def _store(
    request: MemberRequest, server: Server, form: DescriptionForm, text: str, operations: Operations
) -> None:
    set_description(request.member, server, form.cleaned_data["openapi"], text)
    store_tools(server, operations)
    note_synced(server, "")


def _describe(rows: list[dict[str, str]]) -> str:
    """The endpoints as an OpenAPI description."""
    if not rows:
        raise Refused("Describe at least one endpoint.")
    paths: dict[str, dict[str, Any]] = {}
    for number, row in enumerate(rows):
        if row["name"] in (each["name"] for each in rows[:number]):
            raise Refused(f"Two endpoints have the name “{row['name']}”.")
        if row["method"] in paths.setdefault(row["path"], {}):
            raise Refused(f"{row['method'].upper()} {row['path']} is described twice.")
        query, fields = (re.findall(r"[^,\s]+", row[each]) for each in ("query", "body"))
        operation = paths[row["path"]][row["method"]] = {
            "operationId": row["name"],
            "summary": row["summary"],
            "parameters": [{"name": each, "in": "query", "schema": {}} for each in query],
        }
        if fields or row["method"] in ("post", "put", "patch"):
            schema = {"properties": {each: {} for each in fields}, "type": "object"}
            operation["requestBody"] = {"content": {JSON: {"schema": schema if fields else {}}}}
    return json.dumps({ROWS: rows, "openapi": "3.1.0", "paths": paths})
