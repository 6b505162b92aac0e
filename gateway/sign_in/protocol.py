"""OAuth's requests, checked by oauthlib against our clients and consents."""

import base64
import json
import logging
import re
from contextlib import suppress
from typing import Any
from urllib.parse import unquote_plus, urlencode

from django.conf import settings
from django.http import QueryDict
from django.utils import timezone
from oauthlib import oauth2
from oauthlib.common import Request, add_params_to_uri
from oauthlib.oauth2.rfc6749.errors import CustomOAuth2Error

from accounts.audit import SYSTEM
from accounts.models.tokens import Scope
from accounts.tokens import InvalidToken, revoke_token, token_id_of
from core.errors import InvalidInput
from gateway.sign_in import clients, consents
from gateway.sign_in.addresses import address_of
from gateway.sign_in.consents import Authorization
from gateway.sign_in.models import Client, Consent

# oauthlib makes an attribute of any parameter, so it gets these alone. `scope` is not among them:
# whatever is asked for, the answer grants what the member chose, and says so.
PARAMETERS = """
    client_id client_secret code code_challenge code_challenge_method code_verifier grant_type
    redirect_uri refresh_token resource response_type state token
""".split()  # noqa: SIM905
S256_CHALLENGE = re.compile(r"[A-Za-z0-9_-]{43}")
OTHER_RESOURCE = "The resource is not an address of this gateway, or not the one agreed to."

# It logs codes and tokens at DEBUG.
logging.getLogger("oauthlib").setLevel(logging.WARNING)


class InvalidAuthorization(InvalidInput):
    """A request that no member is asked about. `reply_url` tells the client, if it is known."""

    def __init__(self, reason: str, reply_url: str = "") -> None:
        super().__init__(reason)
        self.reply_url = reply_url


def read_authorization(query: QueryDict) -> Authorization:
    """Raises `InvalidAuthorization`."""
    request = Request("", body=_known_parameters(query))
    try:
        _code_grant.validate_authorization_request(request)
    except oauth2.InvalidClientIdError:
        raise InvalidAuthorization(
            "Pinkfish does not know this client. Remove Pinkfish from it, and add it again."
        ) from None
    except oauth2.FatalClientError as error:
        raise InvalidAuthorization(error.description) from None
    except oauth2.OAuth2Error as error:
        reply = reply_url(request.redirect_uri, request.state, error=error.error)
        raise InvalidAuthorization(error.description or error.error, reply) from None
    return Authorization(
        request.client, request.address, request.redirect_uri, request.code_challenge, request.state
    )


def reply_url(redirect_uri: str, state: str | None, **answer: str) -> str:
    """It names the issuer (RFC 9207), so that a client cannot mistake who answers."""
    answer |= {"iss": settings.PINKFISH_URL} | ({"state": state} if state else {})
    return str(add_params_to_uri(redirect_uri, list(answer.items())))


def answer_token_request(form: QueryDict, authorization: str) -> tuple[int, dict[str, Any]]:
    """The status and the JSON."""
    request = Request("", "POST", _known_parameters(form, authorization))
    grant = _refresh_grant if request.grant_type == "refresh_token" else _code_grant
    try:
        grant.validate_token_request(request)
        if not (renewed := consents.renew(request.credential, request.address)):
            raise oauth2.InvalidGrantError("This was used before, so the client is signed out.")
    except oauth2.OAuth2Error as error:
        return error.status_code, dict(error.twotuples)
    return 200, {
        "access_token": renewed[0],
        "refresh_token": renewed[1],
        "token_type": "Bearer",
        "expires_in": int(consents.ACCESS_LIFETIME.total_seconds()),
        "scope": request.credential.consent.token.scope,
    }


def answer_revocation(form: QueryDict, authorization: str) -> tuple[int, dict[str, Any]]:
    body = _known_parameters(form, authorization)
    _, answer, status = _revocation.create_revocation_response("", body=body)
    return status, json.loads(answer or "{}")


def _known_parameters(sent: QueryDict, authorization: str = "") -> str:
    """With the client's id and secret from a Basic header, if it has them.

    Encoded, because oauthlib sees no repeated parameter in a list of pairs.
    """
    values = {name: sent.getlist(name) for name in PARAMETERS}
    scheme, _, encoded = authorization.partition(" ")
    if scheme.lower() == "basic":
        with suppress(ValueError):
            name, secret = map(unquote_plus, base64.b64decode(encoded).decode().split(":", 1))
            values |= {"client_id": [name], "client_secret": [secret]}
    return urlencode([(name, each) for name in values for each in values[name] if each])


def _check_authorization(request: Request) -> dict[str, Any]:
    """What MCP asks beyond OAuth 2.0."""
    if request.response_type != "code":
        raise oauth2.UnsupportedResponseTypeError("The response_type must be code.")
    is_s256 = request.code_challenge_method == "S256"
    if not (is_s256 and S256_CHALLENGE.fullmatch(request.code_challenge or "")):
        raise oauth2.InvalidRequestError("The client must use PKCE with the method S256.")
    request.address = address_of(request.resource or settings.PINKFISH_URL)
    if request.address is None or "resource" in request.duplicate_params:
        raise CustomOAuth2Error("invalid_target", OTHER_RESOURCE)
    return {}


def _check_resource(request: Request) -> None:
    agreed = request.credential.consent.address
    request.address = asked = address_of(request.resource) if request.resource else agreed
    if asked is None or agreed not in ("", asked) or "resource" in request.duplicate_params:
        raise CustomOAuth2Error("invalid_target", OTHER_RESOURCE)


class _Validator(oauth2.RequestValidator):
    """oauthlib's questions. `request` carries the client and the credential between them."""

    def validate_client_id(self, client_id: str, request: Request) -> bool:
        request.client = clients.find_client(client_id)
        return request.client is not None

    def client_authentication_required(self, request: Request) -> bool:
        return False  # the next method checks a secret too

    def authenticate_client_id(self, client_id: str, request: Request) -> bool:
        is_known = self.validate_client_id(client_id, request)
        return is_known and clients.is_own_secret(request.client, request.client_secret or "")

    def validate_redirect_uri(self, client_id: str, uri: str, request: Request) -> bool:
        return clients.may_redirect(request.client, uri)

    def get_default_redirect_uri(self, client_id: str, request: Request) -> str | None:
        if credential := getattr(request, "credential", None):
            return str(credential.consent.redirect_uri)  # OAuth 2.1 lets a code come without it
        first, *others = request.client.redirect_uris
        return None if others else str(first)

    def validate_code(self, client_id: str, code: str, client: Client, request: Request) -> bool:
        request.credential = found = consents.read_credential(code, client)
        if found is None or found.generation > 0:
            return False
        return timezone.now() < found.consent.created_at + consents.CODE_LIFETIME

    def get_code_challenge(self, code: str, request: Request) -> str:
        return str(request.credential.consent.code_challenge)

    def get_code_challenge_method(self, code: str, request: Request) -> str:
        return "S256"

    def confirm_redirect_uri(
        self, client_id: str, code: str, uri: str, client: Client, request: Request
    ) -> bool:
        return bool(uri == request.credential.consent.redirect_uri)

    def validate_refresh_token(self, refresh_token: str, client: Client, request: Request) -> bool:
        request.credential = found = consents.read_credential(refresh_token, client)
        return found is not None and found.generation > 0

    def revoke_token(self, token: str, hint: str | None, request: Request) -> None:
        found = consents.read_credential(token, request.client)
        with suppress(InvalidToken):
            token_id = found.consent.token_id if found else token_id_of(token)
            for consent in Consent.objects.filter(client=request.client, token=token_id):
                revoke_token(SYSTEM, consent.token)

    def _is_allowed(self, *_: Any) -> bool:
        return True

    def _the_one_scope(self, *_: Any) -> list[str]:
        return [Scope.GATEWAY]

    # Every client has the same grants and the same scope.
    validate_grant_type = validate_response_type = validate_scopes = _is_allowed
    get_default_scopes = get_original_scopes = _the_one_scope


_code_grant = oauth2.AuthorizationCodeGrant(
    _Validator(), pre_auth=[_check_authorization], post_token=[_check_resource]
)
_refresh_grant = oauth2.RefreshTokenGrant(_Validator(), post_token=[_check_resource])
_revocation = oauth2.RevocationEndpoint(_Validator())
