"""What Pinkfish says of its own state: `/healthz`, 503 in an outage, and "stored" only if it is."""

import sys
from collections.abc import Callable

from django.core.cache import cache
from django.db import connection
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.template.loader import render_to_string
from django.views import defaults

from core.db.sqlite.base import flush_commits
from core.outages import RETRY_SECONDS, disk_problem, outage_cause

View = Callable[[HttpRequest], HttpResponse]

TEXT = "text/plain; charset=utf-8"
RETRY_AFTER = {"Retry-After": str(RETRY_SECONDS)}


def answer_health_checks(get_response: View) -> View:
    """It is middleware because probes come by IP address and without TLS."""

    def answer(request: HttpRequest) -> HttpResponse:
        if request.path != "/healthz":
            return get_response(request)
        if problem := find_problem():
            return HttpResponse(f"{problem}\n", TEXT, 503, headers=RETRY_AFTER)
        return HttpResponse("ok\n", TEXT)

    return answer


def find_problem() -> str | None:
    try:
        with connection.cursor() as cursor:
            cursor.execute("SELECT 1")
        cache.set("health", True, 1)
    except Exception as error:
        if cause := outage_cause(error):
            return cause
        raise
    return disk_problem()


def flush_before_answering(get_response: View) -> View:
    """What a request changed is on the disk before its sender hears of it."""

    def answer(request: HttpRequest) -> HttpResponse:
        response = get_response(request)
        if request.method not in ("GET", "HEAD") and response.status_code < 400:
            flush_commits()
        return response

    return answer


def server_error(request: HttpRequest) -> HttpResponse:
    """Django's `handler500`. An outage is a 503 that names its cause."""
    if not (cause := outage_cause(sys.exception())):
        return defaults.server_error(request)
    message = f"Pinkfish cannot do this just now. {cause} Try again later."
    if "text/html" in request.headers.get("Accept", ""):
        page = render_to_string("503.html", {"cause": cause})
        return HttpResponse(page, status=503, headers=RETRY_AFTER)
    # A page's script shows the text as it is.
    if request.headers.get("Sec-Fetch-Site") == "same-origin" or "X-CSRFToken" in request.headers:
        return HttpResponse(message, TEXT, 503, headers=RETRY_AFTER)
    return JsonResponse({"detail": message}, status=503, headers=RETRY_AFTER)
