"""A submit acts once. Its repeat waits for the first one, and gets the same response.

A submit is a POST with a token, which `add_hidden_fields` puts in every form and `page.js` in every
request of a script. A repeat has the same token, address and content. So a corrected form is a new
submit, and a page that wants the same thing again takes a new token.

Saves that carry a fingerprint (`core.web.stale_saves`) also go one at a time for each address, so
that the later one is compared with what the earlier one stored.
"""

import base64
import hashlib
import json
import re
import secrets
import time
from collections.abc import Callable
from datetime import timedelta
from typing import Any

from cryptography.fernet import Fernet
from django.conf import settings
from django.db import IntegrityError, transaction
from django.http import HttpRequest, HttpResponse
from django.utils import timezone
from django.utils.deprecation import MiddlewareMixin
from django.utils.html import format_html_join

from accounts.models.submits import Submit
from core.db.prepared import insert_row, update_row
from core.outages import outage_cause
from core.web.links import refusal_response
from core.web.stale_saves import SEEN_FIELD

SUBMIT_FIELD = "_submit_token"
SUBMIT_HEADER = "X-Submit-Token"

KEEP_SUBMITS_FOR = timedelta(days=1)
KEEP_PAGES_FOR = timedelta(minutes=2)
# A submit with no response by then is taken to have lost its process.
WAIT_FOR_FIRST = timedelta(minutes=2)
POLL_SECONDS = 0.1
FORM_TYPES = ("application/x-www-form-urlencoded", "multipart/form-data")
SMALL_FORM_BYTES = 50_000

ALREADY_SENT = "This was already sent, so nothing was done again."
OUTCOME_UNKNOWN = (
    "This was already sent, and it is not known how it ended. Check before you send it again."
)

_FORM_TAG = re.compile(rb"""<form\s(?:[^>"']|"[^"]*"|'[^']*')*+>""", re.IGNORECASE)
_POSTS = re.compile(rb"""\s(?:method=["']?post|hx-post=)""", re.IGNORECASE)


class _StoredResponse(HttpResponse):
    def __init__(self, stored: dict[str, Any]) -> None:
        content = stored["content"].encode("latin-1")
        super().__init__(content, status=stored["status"], headers=stored["headers"])
        for cookie in stored.get("cookies", ()):
            self.cookies.load(cookie)

    @property
    def url(self) -> str:
        """As Django's own redirects have."""
        return self["Location"]


def add_hidden_fields(response: Any, fields: dict[str, str]) -> None:
    """Give each form of a page that posts a new token, and `fields`, as hidden inputs."""

    def stamp(tag: re.Match[bytes]) -> bytes:
        if not _POSTS.search(tag[0]):
            return tag[0]
        values = {SUBMIT_FIELD: secrets.token_hex(16)} | fields
        # Without autocomplete="off", Firefox brings the used token back on a reload.
        html = '<input type="hidden" name="{}" value="{}" autocomplete="off">'
        return tag[0] + format_html_join("", html, values.items()).encode()

    if _is_page(response) and not isinstance(response, _StoredResponse):
        response.content = _FORM_TAG.sub(stamp, response.content)


def forget_submit(request: Any) -> None:
    """Say that this request did nothing, so that the same may be sent again."""
    request.did_nothing = True


def erase_old_submits() -> None:
    now = timezone.now()
    Submit.objects.filter(created_at__lt=now - KEEP_SUBMITS_FOR).delete()
    with_pages = Submit.objects.exclude(whole_response="")
    with_pages.filter(answered_at__lt=now - KEEP_PAGES_FOR).update(whole_response="")


class SubmitOnceMiddleware(MiddlewareMixin):
    """Stands outside the session and the CSRF check: a submit that signs in changes both."""

    def process_view(self, request: Any, view: Callable[..., Any], *_: Any) -> HttpResponse | None:
        token = _token_of(request, view)
        if not token:
            return None
        key = _key_of(request, token)
        digest, cipher = hashlib.sha256(key).hexdigest(), Fernet(base64.urlsafe_b64encode(key))
        while not _claim(digest):
            if first := _wait_for_answer(digest):
                return _answer_repeat(request, first, cipher)
        request.claimed_submit = digest, cipher
        if SEEN_FIELD in request.POST:
            request.save_lock = _lock_address(request.path)
        return None

    def process_exception(self, request: HttpRequest, error: Exception) -> None:
        # The action's transaction was rolled back, and the answer says to try again.
        if outage_cause(error):
            forget_submit(request)

    def process_response(self, request: Any, response: Any) -> Any:
        if not hasattr(request, "claimed_submit"):
            return response
        if hasattr(request, "save_lock"):
            Submit.objects.filter(pk=request.save_lock).delete()
        digest, cipher = request.claimed_submit
        # A refusal or a download changed nothing. A crash (500) may have.
        is_refusal = 400 <= response.status_code < 500 or hasattr(request, "did_nothing")
        if is_refusal or response.streaming:
            Submit.objects.filter(pk=digest).delete()
        else:
            answer = {"answered_at": timezone.now(), **_encrypt(request, response, cipher)}
            update_row(Submit(digest=digest, **answer), tuple(answer))
        return response


def _token_of(request: HttpRequest, view: Callable[..., Any]) -> str:
    if request.method != "POST":
        return ""
    # These views serve programs, and read the body by their own rules. One also has a page.
    if getattr(view, "csrf_exempt", False):
        length = request.headers.get("Content-Length", "")
        is_small = length.isdecimal() and int(length) < SMALL_FORM_BYTES
        is_form = request.content_type in FORM_TYPES
        if not (is_small and is_form and SUBMIT_FIELD.encode() in request.body):
            return ""
    return request.headers.get(SUBMIT_HEADER) or request.POST.get(SUBMIT_FIELD, "")


def _key_of(request: HttpRequest, token: str) -> bytes:
    """The same for a submit and its repeats alone. It cannot be worked out from what is stored."""
    content: list[Any] = [token, request.get_full_path()]
    if request.content_type in FORM_TYPES:
        for name, values in sorted(request.POST.lists()):
            if name not in (SUBMIT_FIELD, "csrfmiddlewaretoken"):
                content.append([name, values])
        for name, files in request.FILES.lists():
            for file in files:
                content.append([name, file.name, hashlib.file_digest(file, "sha256").hexdigest()])
                file.seek(0)
    else:
        content.append(hashlib.sha256(request.body).hexdigest())
    return hashlib.sha256(json.dumps(content).encode()).digest()


def _claim(digest: str) -> bool:
    try:
        with transaction.atomic():
            insert_row(Submit(digest=digest))
    except IntegrityError:
        return False
    return True


def _lock_address(path: str) -> str:
    """Wait for any other save to `path`. Returns the key of the row to delete afterwards."""
    digest = hashlib.sha256(f"save {path}".encode()).hexdigest()
    while not _claim(digest):
        if abandoned := _wait_for_answer(digest):
            Submit.objects.filter(pk=digest, created_at=abandoned.created_at).delete()
    return digest


def _wait_for_answer(digest: str) -> Submit | None:
    """The first submit, once it is answered or overdue. None if it was forgotten."""
    while first := Submit.objects.filter(pk=digest).first():
        if first.answered_at or timezone.now() > first.created_at + WAIT_FOR_FIRST:
            break
        time.sleep(POLL_SECONDS)
    return first


def _encrypt(request: HttpRequest, response: Any, cipher: Fernet) -> dict[str, str]:
    bare = {
        "status": response.status_code,
        "headers": dict(response.headers),
        "content": response.content.decode("latin-1"),
    }
    new_cookies = {name: cookie.value for name, cookie in response.cookies.items()}
    whole = bare | {
        "cookies": [cookie.OutputString() for cookie in response.cookies.values()],
        "browsers": [
            _browser_identity(request.COOKIES),
            _browser_identity(request.COOKIES | new_cookies),
        ],
    }
    stored = {"whole_response": whole} | ({} if _is_page(response) else {"bare_response": bare})
    return {
        name: cipher.encrypt(json.dumps(each).encode()).decode() for name, each in stored.items()
    }


def _answer_repeat(request: HttpRequest, first: Submit, cipher: Fernet) -> HttpResponse:
    if first.answered_at is None:
        return refusal_response(request, OUTCOME_UNKNOWN)
    if first.whole_response and timezone.now() < first.answered_at + KEEP_PAGES_FOR:
        whole = json.loads(cipher.decrypt(first.whole_response))
        # Or someone could have another's browser repeat their sign-in, and so plant their session.
        if _browser_identity(request.COOKIES) in whole["browsers"]:
            return _StoredResponse(whole)
    if first.bare_response:
        return _StoredResponse(json.loads(cipher.decrypt(first.bare_response)))
    return refusal_response(request, ALREADY_SENT)


def _browser_identity(cookies: dict[str, str]) -> list[str]:
    names = settings.CSRF_COOKIE_NAME, settings.SESSION_COOKIE_NAME
    return [cookies.get(name, "") for name in names]


def _is_page(response: Any) -> bool:
    is_html = response.get("Content-Type", "").startswith("text/html")
    return is_html and not response.streaming and bool(response.content)
