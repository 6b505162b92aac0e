from django import forms
from django.contrib import messages
from django.contrib.auth.decorators import login_not_required
from django.contrib.auth.views import redirect_to_login
from django.core.exceptions import PermissionDenied
from django.core.validators import RegexValidator
from django.http import Http404, HttpRequest, HttpResponse, JsonResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.utils.http import url_has_allowed_host_and_scheme
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_GET, require_POST
from django_htmx.http import HttpResponseClientRedirect

from accounts.access import MemberRequest, access
from accounts.middleware import enter_organization, open_memberships
from accounts.models import Level
from connections.actions import unique_connection_name
from connections.catalog import vendor_with_url
from connections.models import Connection, Server
from connections.models.oauth import ProviderExceptions
from connections.oauth import setup
from connections.oauth.setup import ProviderExemptionNeeded, exceptions_for, save_exceptions
from core.errors import Refused
from core.web.stale_saves import guard_edit

PLAIN = RegexValidator(r"\A[ -~]*\Z", "Use one line of plain ASCII.")


class StartForm(forms.Form):
    name = forms.CharField(required=False, max_length=100)
    connection = forms.UUIDField(required=False)


class ClientForm(forms.Form):
    # The provider that the page showed, so that the secret goes to none but that one.
    issuer = forms.CharField(widget=forms.HiddenInput)
    client_id = forms.CharField(label="Client ID", max_length=1000, validators=[PLAIN])
    secret = forms.CharField(
        label="Client secret",
        required=False,
        max_length=4000,
        validators=[PLAIN],
        widget=forms.PasswordInput(attrs={"autocomplete": "new-password"}),
        help_text="Stored encrypted and never shown again. Leave empty to keep the stored one.",
    )
    scopes = forms.CharField(
        required=False,
        max_length=2000,
        help_text="Separated by spaces. Leave empty to ask for those that the server names.",
    )

    def clean_scopes(self) -> str:
        scopes = " ".join(self.cleaned_data["scopes"].replace(",", " ").split())
        PLAIN(scopes)
        return scopes


class ExceptionsForm(forms.ModelForm):
    class Meta:
        model = ProviderExceptions
        fields = ["issuer", "assume_pkce"]


CONNECTIONS_PAGE = "/connections/"
# In the session of a browser that began an outside caller's sign-in: their user's id, and the
# page to come back to.
OUTSIDE_CALLER_KEY = "signing_in_for"
NOT_CLAIMED = "This sign-in has expired, was used already, or was started by someone else."


@require_POST
def start(request: MemberRequest, server_slug: str) -> HttpResponse:
    from connections.oauth.flow import OAuthClientMissing, start_sign_in  # slow to import

    member = request.member
    server = access(Server, member, slug=server_slug, auth=Server.Auth.OAUTH)
    form = StartForm(request.POST)
    if not form.is_valid():
        raise Refused(" ".join(f"{name}: {errors[0]}" for name, errors in form.errors.items()))
    connection = None
    if connection_id := form.cleaned_data["connection"]:
        connection = access(Connection, member, Level.MANAGE, pk=connection_id, server=server)
    name = form.cleaned_data["name"] or unique_connection_name(member, server)
    next_url = request.POST.get("next", "")
    if not (next_url.startswith("/") and url_has_allowed_host_and_scheme(next_url, None)):
        next_url = CONNECTIONS_PAGE
    go_to = HttpResponseClientRedirect if request.htmx else redirect
    try:
        return go_to(
            start_sign_in(member, server, connection=connection, name=name, next_url=next_url)
        )
    except Refused as refusal:
        if request.htmx:
            raise
        remedies = {
            "to_set_up": isinstance(refusal, OAuthClientMissing) and server,
            "to_except": isinstance(refusal, ProviderExemptionNeeded) and server,
        }
        return _failed(request, str(refusal), next_url, **(remedies if member.is_admin else {}))


@login_not_required
@require_GET
@never_cache
def callback(request: HttpRequest, provider: str) -> HttpResponse:
    from connections.oauth.flow import claim_attempt, finish_sign_in  # slow to import

    state = request.GET.get("state", "")
    members = open_memberships(request) if request.user.is_authenticated else []
    # By user, since they may have switched organizations in another tab meanwhile.
    attempt = claim_attempt(members[0].user_id, state) if members else None
    if attempt is None:
        if OUTSIDE_CALLER_KEY in request.session:
            return _back_to_connect_link(request, state)
        if not request.user.is_authenticated:
            return redirect_to_login(request.get_full_path())
        if not members:
            raise PermissionDenied
        return _failed(request, NOT_CLAIMED, CONNECTIONS_PAGE)
    if attempt.member not in members:
        raise PermissionDenied
    enter_organization(request, attempt.member.organization_id)
    try:
        connection = finish_sign_in(attempt, request.build_absolute_uri())
    except Refused as refusal:
        return _failed(request, str(refusal), attempt.next_url)
    messages.success(request, f"“{connection.name}” is connected.")
    return redirect(attempt.next_url)


def _back_to_connect_link(request: HttpRequest, state: str) -> HttpResponse:
    from connections.oauth.flow import claim_attempt, finish_sign_in  # slow to import

    user_id, page = request.session.pop(OUTSIDE_CALLER_KEY)
    try:
        if not (attempt := claim_attempt(user_id, state)):
            raise Refused(NOT_CLAIMED)
        finish_sign_in(attempt, request.build_absolute_uri())
    except Refused as refusal:
        messages.error(request, str(refusal))
    return redirect(page)


def client(request: MemberRequest, server_slug: str) -> HttpResponse:
    from connections.oauth.provider import find_provider  # slow to import

    member = request.member
    server = _server_for_admin(request, server_slug)
    if "remove" in request.POST:
        setup.remove_client(member, server)
        messages.success(request, f"The OAuth app of {server.name} is removed.")
        return redirect(request.path)
    try:
        provider = find_provider(server)
    except Refused as refusal:
        to_except = isinstance(refusal, ProviderExemptionNeeded) and server
        return _failed(request, str(refusal), CONNECTIONS_PAGE, to_except=to_except)
    vendor = vendor_with_url(server.url)
    registered = setup.registered_client(server)
    initial = {"issuer": provider.issuer, "scopes": " ".join(vendor.scopes if vendor else ())}
    if registered:
        initial |= {"client_id": registered.client_id, "scopes": registered.scopes}
    form = ClientForm(request.POST or None, initial=initial)
    guard_edit(form)
    if form.is_valid():
        if form.cleaned_data["issuer"] != provider.issuer:
            raise Refused(f"{server.name} now names another provider. Check it, then save again.")
        setup.register_client(member, server, **form.cleaned_data)
        messages.success(request, f"Saved. Members can now connect {server.name}.")
        return redirect(request.path)
    context = {"server": server, "provider": provider, "vendor": vendor, "registered": registered}
    return render(request, "connections/oauth/client.html", context | {"form": form})


def exceptions(request: MemberRequest, server_slug: str) -> HttpResponse:
    server = _server_for_admin(request, server_slug)
    data = request.POST if request.method == "POST" else None
    form = ExceptionsForm(data, instance=exceptions_for(server))
    guard_edit(form)
    if form.is_valid():
        save_exceptions(request.member, server, **form.cleaned_data)
        messages.success(request, f"The sign-in exceptions of {server.name} are saved.")
        return redirect(request.path)
    return render(request, "connections/oauth/exceptions.html", {"server": server, "form": form})


def _server_for_admin(request: MemberRequest, slug: str) -> Server:
    if not request.member.is_admin:
        raise Http404
    return get_object_or_404(request.member.organization.servers, slug=slug, auth="oauth")


@login_not_required
@require_GET
def metadata(request: HttpRequest) -> JsonResponse:
    """The Client ID Metadata Document, which providers fetch."""
    return JsonResponse(setup.metadata_document(), headers={"Cache-Control": "max-age=3600"})


def _failed(request: HttpRequest, reason: str, back: str, **remedies: object) -> HttpResponse:
    context = {"reason": reason, "back": back, **remedies}
    return render(request, "connections/oauth/failed.html", context, status=409)
