"""The page behind a public link. The token is its only credential: it reads no cookie."""

from typing import Any

from django import forms
from django.contrib.auth.decorators import login_not_required
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.cache import never_cache
from django.views.decorators.csrf import csrf_exempt
from django.views.decorators.http import require_http_methods

from approvals.argument_display import reveal_hidden_line
from approvals.pauses import MAX_REASON_LENGTH, PauseAlreadySettled, approve, reject
from approvals.public_links import pause_for_token

MAX_NAME_LENGTH = 100
ACTIONS = {"approve": approve, "reject": reject}


class DecisionForm(forms.Form):
    name = forms.CharField(
        label="Your name",
        max_length=MAX_NAME_LENGTH,
        help_text="It is recorded with your decision.",
        widget=forms.TextInput({"autocomplete": "name"}),
    )
    reason = forms.CharField(
        label="Reason (optional)",
        required=False,
        max_length=MAX_REASON_LENGTH,
        widget=forms.Textarea({"rows": 2}),
    )

    def clean(self) -> None:
        if self.data.get("decision") not in ACTIONS:
            raise forms.ValidationError("Press Approve or Reject.")


# Whoever could forge the request has the token, and so could simply decide.
@csrf_exempt
@login_not_required
@never_cache
@require_http_methods(["GET", "HEAD", "POST"])
def public_page(request: HttpRequest, token: str) -> HttpResponse:
    pause = pause_for_token(token)
    if pause is None:
        return _page(request, 404)
    form = DecisionForm(request.POST if request.method == "POST" else None)
    if form.is_valid():
        name = reveal_hidden_line(form.cleaned_data["name"])[:MAX_NAME_LENGTH]
        actor = f"{name} (public link)"  # marked, so that no name can pass for a member's
        try:
            ACTIONS[form.data["decision"]](actor, pause, form.cleaned_data["reason"])
        except PauseAlreadySettled as late:
            return _page(request, 409, outcome=pause.outcome, late=str(late))
        if pause.not_run:
            return _page(request, 200, outcome="Not run", late=pause.not_run_notice)
    if pause.is_pending:
        return _page(request, 200, pause=pause, form=form, token=token)
    return _page(request, 200, outcome=pause.outcome)


def _page(request: HttpRequest, status: int, **context: Any) -> HttpResponse:
    response = render(request, "approvals/public.html", context, status=status)
    response["Referrer-Policy"] = "no-referrer"
    response["X-Robots-Tag"] = "noindex, nofollow, noarchive"
    return response
