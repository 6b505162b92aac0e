"""The endpoints for other agents."""

from typing import Any
from uuid import UUID

from django.http import HttpRequest, HttpResponse, JsonResponse
from django.views.decorators.http import require_POST, require_safe

from core.errors import Refused
from tools.embedded.views import as_download
from triggers.a2a.access import admit_caller, find_file
from triggers.callers.admission import HttpRefusal, endpoint, find_trigger, read_body
from triggers.firing.inputs import accepted_version


@endpoint
@require_POST
def rpc(request: HttpRequest, organization: str, slug: str) -> HttpResponse:
    # Imported here, since the SDK is slow to import.
    from a2a.utils.errors import A2AError

    from triggers.a2a.json_rpc import RpcCodec
    from triggers.a2a.methods import call_method

    codec = RpcCodec()
    try:
        caller = admit_caller(request, organization, slug)
        method, params = codec.read(read_body(request), request.headers.get("A2A-Version", ""))
        return call_method(request, caller, codec, method, params)
    except (A2AError, Refused) as error:
        return codec.error_response(error)


@endpoint
@require_safe
def card(request: HttpRequest, organization: str, slug: str) -> HttpResponse:
    """Open to anyone, since it tells a client how to authenticate."""
    trigger = find_trigger(organization, slug, "a2a")
    version = trigger and trigger.is_on and accepted_version(trigger)
    if not (trigger and version):
        raise HttpRefusal(404, "There is no such agent, or it is not switched on.")
    from triggers.a2a.card import build_card  # the SDK is slow to import

    return JsonResponse(build_card(trigger, version))


@endpoint
@require_safe
def file(request: HttpRequest, organization: str, slug: str, pk: UUID) -> Any:
    found = find_file(admit_caller(request, organization, slug), pk)
    if found is None:
        raise HttpRefusal(404, "There is no such file for this caller.")
    return as_download(found.file.open("rb"), found.name, found.media_type)
