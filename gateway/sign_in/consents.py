"""A consent's life: given, renewed by its code and then by each refresh token, and ended."""

from dataclasses import dataclass
from datetime import timedelta

from django.conf import settings
from django.core.signing import BadSignature, Signer
from django.db import transaction
from django.utils import timezone

from accounts.audit import SYSTEM, audit
from accounts.models import Member
from accounts.models.tokens import Scope, Token
from accounts.tokens import MAX_DAYS, issue_token, revoke_token, sign_access_token
from gateway.models import ToolSet
from gateway.sign_in.models import Client, Consent

CODE_LIFETIME = timedelta(minutes=5)
ACCESS_LIFETIME = timedelta(hours=1)
MAX_IDLE_DAYS = 30
# Calls that together find their access token expired each renew it, with the same refresh token.
TIME_TO_REPEAT = timedelta(seconds=10)
NEARLY_EXPIRED = ACCESS_LIFETIME - timedelta(minutes=5)


@dataclass(frozen=True)
class Authorization:
    """What a client asks of a member, once it has been checked."""

    client: Client
    address: str
    redirect_uri: str
    code_challenge: str
    state: str


@dataclass(frozen=True)
class Credential:
    """A code (generation 0) or a refresh token that Pinkfish signed. It may be a used one."""

    consent: Consent
    generation: int


@transaction.atomic
def give_consent(
    member: Member, asked: Authorization, tool_set: ToolSet | None, scope: str = Scope.GATEWAY
) -> str:
    """Returns the code that the client exchanges for its tokens."""
    token, _ = issue_token(member, member, str(asked.client), scope, MAX_IDLE_DAYS, tool_set)
    consent = Consent.objects.create(
        token=token,
        client=asked.client,
        address=asked.address,
        redirect_uri=asked.redirect_uri,
        code_challenge=asked.code_challenge,
        renewed_at=timezone.now(),
    )
    details = {"client_id": asked.client.client_id, "redirect_uri": asked.redirect_uri}
    audit(member, "connected", token, address=asked.address or "/", **details)
    return _signer().sign(f"{consent.pk}.0")


def read_credential(signed: str, client: Client) -> Credential | None:
    """None unless it is this client's, and its consent still holds."""
    try:
        consent_id, _, generation = _signer().unsign(signed).partition(".")
    except BadSignature:
        return None
    holding = Consent.objects.select_related("token").filter(
        token__in=Token.objects.live(), token__member__in=Member.objects.active()
    )
    consent = holding.filter(pk=consent_id, client=client).first()
    return Credential(consent, int(generation)) if consent else None


def renew(credential: Credential, address: str) -> tuple[str, str] | None:
    """Use it up, for a refresh token and access to `address`. A second use ends the consent."""
    consent, following, now = credential.consent, credential.generation + 1, timezone.now()
    token, row = consent.token, Consent.objects.filter(pk=consent.pk)
    is_due = now - consent.renewed_at > NEARLY_EXPIRED
    with transaction.atomic():
        # After a restore, a client is ahead of its row.
        if row.filter(generation__lt=following).update(
            generation=following,
            renewed_at=now,
            repeatable_until=now + TIME_TO_REPEAT if is_due else None,
        ):
            ends_at = min(now + timedelta(MAX_IDLE_DAYS), token.created_at + timedelta(MAX_DAYS))
            Token.objects.filter(pk=token.pk).update(expires_at=ends_at)
        elif not row.filter(generation=following, repeatable_until__gt=now).exists():
            audit(SYSTEM, "reused", token, member=token.member.email)
            revoke_token(SYSTEM, token)
            return None
    resource = settings.PINKFISH_URL + address
    access_token = sign_access_token(token, resource, now + ACCESS_LIFETIME)
    return access_token, _signer().sign(f"{consent.pk}.{following}")


def end_unclaimed_consents() -> None:
    """Those whose client never came with its code."""
    late = Token.objects.live().filter(created_at__lt=timezone.now() - CODE_LIFETIME)
    for token in late.filter(consent__generation=0):
        revoke_token(SYSTEM, token)


def _signer() -> Signer:
    return Signer(salt="pinkfish.consents", sep="~")
