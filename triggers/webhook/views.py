"""A webhook's endpoints, which take JSON or a posted form."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from hashlib import sha256
from typing import Any
from uuid import UUID, uuid4

from django.core.cache import cache
from django.core.exceptions import SuspiciousOperation
from django.http import (
    FileResponse,
    HttpRequest,
    HttpResponse,
    HttpResponseRedirect,
    JsonResponse,
    QueryDict,
)
from django.shortcuts import render
from django.urls import reverse
from django.views.decorators.http import require_GET, require_POST
from pydantic_core import from_json

from core.errors import Refused
from core.json_values import digest
from core.web.uploads import File, is_multipart
from runs.models import Run
from triggers.callers.admission import (
    Caller,
    HttpRefusal,
    admit,
    admit_authenticated,
    endpoint,
    find_trigger,
    http_status,
    parse_object,
    read_body,
    read_multipart,
)
from triggers.callers.keys import is_valid_form_key
from triggers.callers.run_responses import (
    file_response,
    find_callers_run,
    run_response,
    seconds_to_wait,
)
from triggers.firing.inputs import inputs_of, published_definition
from triggers.firing.start import fire, truncate_with_attachment
from triggers.models import Trigger
from triggers.review.accepted_versions import accept_own_versions
from triggers.webhook.signatures import verify_delivery
from workflows.definition import BadInputs

# A browser form cannot set a header. No input's name starts with an underscore.
KEY_FIELD = "_key"
DOUBLE_CLICK_SECONDS = 5
BOOLEANS = dict.fromkeys(["on", "true", "yes", "1"], True) | dict.fromkeys(
    ["off", "false", "no", "0"], False
)


@dataclass(frozen=True)
class Form:
    fields: dict[str, list[str]]
    files: list[File]


@endpoint
@require_POST
def deliver(request: HttpRequest, organization: str, slug: str) -> HttpResponse:
    trigger = find_trigger(organization, slug, "webhook")
    # Files are bounded by the size of any request, and the other fields by that of a form.
    body = request.read() if is_multipart(request) and _takes_files(trigger) else read_body(request)
    form = parse_form(request, body)
    if form is not None and _is_browser(request):
        return _answer_browser(request, trigger, body, form)
    seconds = seconds_to_wait(request)
    caller, run = _fire(request, trigger, body, form)
    response: HttpResponse = JsonResponse({"id": run.pk, "status": run.status}, status=202)
    if _posted_key(form):
        return response
    if seconds and not caller.trigger.settings.get("hide_results"):
        response = run_response(request, caller, run, seconds)
    response["Location"] = reverse("webhook:run", args=[organization, slug, run.pk])
    return response


@endpoint
@require_GET
def read_run(request: HttpRequest, organization: str, slug: str, pk: UUID) -> HttpResponse:
    caller = admit(request, find_trigger(organization, slug, "webhook"))
    run = find_callers_run(caller, pk)
    if caller.trigger.settings.get("hide_results"):
        return JsonResponse({"id": run.pk, "status": run.status})
    return run_response(request, caller, run, seconds_to_wait(request))


@endpoint
@require_GET
def download(
    request: HttpRequest, organization: str, slug: str, pk: UUID, file: UUID
) -> FileResponse:
    return file_response(admit(request, find_trigger(organization, slug, "webhook")), pk, file)


def _takes_files(trigger: Trigger | None) -> bool:
    return bool(trigger and trigger.workflow and published_definition(trigger).file_inputs)


def _fire(
    request: HttpRequest, trigger: Trigger | None, body: bytes, form: Form | None
) -> tuple[Caller, Run]:
    secret = trigger.secrets().get("signing_secret") if trigger else None
    if trigger and secret:
        delivery = verify_delivery(secret, request.headers, body)
        caller = admit_authenticated(request, trigger)
    else:
        caller, delivery = _admit_by_key(request, trigger, _posted_key(form))
        if form is not None and not delivery and _is_browser(request):
            delivery = _click_id(request, caller.trigger, form)
    declared: Mapping[str, Any] = {}
    if form is not None or secret:
        # The body is read for the version that will run.
        accept_own_versions(caller.trigger)
        declared = inputs_of(caller.trigger)
    files: list[File] = []
    if form is not None:
        inputs = typed_inputs({k: v for k, v in form.fields.items() if k != KEY_FIELD}, declared)
        if (files := form.files) and not _takes_files(caller.trigger):
            raise BadInputs({e.field[:100]: "This webhook takes no files." for e in files[:10]})
    else:
        inputs = parse_object(body)
    # An app that signs its events decides what they hold, and adds fields over time.
    if secret and caller.trigger.agent_id and "message" not in inputs:
        message, files = truncate_with_attachment(
            json.dumps(inputs, ensure_ascii=False), "whole-event.txt"
        )
        inputs = {"message": message}
    elif secret:
        inputs = {name: value for name, value in inputs.items() if name in declared}
    fired = fire(caller.trigger, inputs, delivery=delivery, claims=caller.claims, files=files)
    return caller, fired.run


def _is_browser(request: HttpRequest) -> bool:
    return "text/html" in request.headers.get("Accept", "")


def _click_id(request: HttpRequest, trigger: Trigger, form: Form) -> str:
    """A delivery id that both halves of a double click get, as a pasted form carries no token."""
    visitor = map(request.META.get, ("REMOTE_ADDR", "HTTP_X_FORWARDED_FOR", "HTTP_USER_AGENT"))
    files = [sha256(each.content).hexdigest() for each in form.files]
    key = f"form:{digest(str(trigger.pk), form.fields, files, *visitor)}"
    return str(cache.get_or_set(key, uuid4().hex, DOUBLE_CLICK_SECONDS))


def _posted_key(form: Form | None) -> str:
    """The key in a form. Every visitor of a page can read it, so it may only submit."""
    return form.fields.get(KEY_FIELD, [""])[0].strip() if form else ""


def _admit_by_key(request: HttpRequest, trigger: Trigger | None, posted: str) -> tuple[Caller, str]:
    """Return the caller, and their id for this delivery."""
    if trigger and is_valid_form_key(trigger, posted):
        caller = admit_authenticated(request, trigger)
    else:
        caller = admit(request, trigger, posted)
    headers = request.headers
    delivery = headers.get("Idempotency-Key") or headers.get("Webhook-Id") or headers.get("Svix-Id")
    # Apart from the ids of those who hold the key, or a visitor could use theirs up.
    return caller, digest(KEY_FIELD, delivery) if posted and delivery else delivery or ""


def _answer_browser(
    request: HttpRequest, trigger: Trigger | None, body: bytes, form: Form
) -> HttpResponse:
    try:
        caller, _ = _fire(request, trigger, body, form)
    except Refused as refusal:
        context = {"refusal": refusal}
        return render(request, "triggers/webhook/sent.html", context, status=http_status(refusal))
    # A page of its own, so that reloading it does not send the form again.
    address = caller.trigger.settings.get("redirect_to") or reverse("webhook:sent")
    return HttpResponseRedirect(address, status=303)


@endpoint
@require_GET
def sent(request: HttpRequest) -> HttpResponse:
    return render(request, "triggers/webhook/sent.html")


def parse_form(request: HttpRequest, body: bytes) -> Form | None:
    """None if the body is not a form. `curl -d` calls JSON a form, so its first byte decides."""
    if is_multipart(request):
        return Form(*read_multipart(request, body))
    is_form = request.content_type == "application/x-www-form-urlencoded"
    if not is_form or body.lstrip().startswith((b"{", b"[")):
        return None
    try:
        return Form(dict(QueryDict(body, encoding=request.encoding).lists()), [])
    except SuspiciousOperation:
        raise HttpRefusal(400, "The form is malformed, or has too many fields.") from None
    except (LookupError, UnicodeError):
        raise HttpRefusal(400, "The form’s charset is not known. Send it as UTF-8.") from None


def typed_inputs(form: Mapping[str, list[str]], declared: Mapping[str, Any]) -> dict[str, Any]:
    """What does not fit its type stays text, for the check to refuse by name."""
    # A browser leaves out a checkbox that is not ticked.
    inputs: dict[str, Any] = {
        name: False
        for name, schema in declared.items()
        if schema.get("type") == "boolean" and "default" not in schema
    }
    for name, texts in form.items():
        schema = declared.get(name, {})
        if schema.get("type") == "array" and not texts[0].startswith("["):
            inputs[name] = [_value(each, schema.get("items")) for each in texts if each]
        elif len(texts) > 1:
            inputs[name] = texts
        elif texts[0].strip() or name not in declared:
            inputs[name] = _value(texts[0], schema)
    return inputs


def _value(text: str, schema: Any) -> Any:
    schema = schema if isinstance(schema, dict) else {}
    types = schema.get("type", "" if "enum" in schema else "string")
    if "string" in types or text in schema.get("enum", ()):
        return text
    if "boolean" in types:
        return BOOLEANS.get(text.strip().lower(), text)
    try:
        return from_json(text, allow_inf_nan=False)
    except ValueError:
        return text
