from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from django.conf import settings
from django.forms import BaseForm
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django_htmx.http import HttpResponseClientRedirect

from core.errors import Refused


def public_url(view_name: str, *args: Any) -> str:
    """A view's absolute URL under PINKFISH_URL, for mail and other places outside the site."""
    return settings.PINKFISH_URL + reverse(view_name, args=args)


def redirect_page(request: Any, to: str, *args: Any) -> HttpResponse:
    """Django's `redirect`, also for htmx, which would swap the new page into the old one."""
    response = redirect(to, *args)
    return HttpResponseClientRedirect(response.url) if request.htmx else response


def refusal_response(request: HttpRequest, reason: str) -> HttpResponse:
    """Answer 409 with `reason`: as a page to the browser, as text to a script."""
    if "text/html" in request.headers.get("Accept", ""):
        return render(request, "refused.html", {"reason": reason}, status=409)
    return HttpResponse(reason, status=409, content_type="text/plain; charset=utf-8")


@contextmanager
def refusal_shown_on(form: BaseForm, field: str | None = None) -> Iterator[None]:
    """A `Refused` inside becomes an error of `form`, and the code after the block goes on."""
    try:
        yield
    except Refused as refusal:
        form.add_error(field, str(refusal))
