"""Linking a chat account whose app does not vouch for its address, by signing in to Pinkfish.

A link to the page is no secret: it works only for the member whose address the profile shows.
"""

from dataclasses import astuple, dataclass
from datetime import timedelta

from django.core import signing
from django.db import transaction
from django.db.models import QuerySet

from accounts.audit import Actor, audit
from accounts.models import Member
from core.db.fields import storable
from core.errors import Refused
from core.web.links import public_url
from triggers.callers.keys import digest
from triggers.chat_apps.models import Bot, ChatAccount

OFFER_LASTS = timedelta(hours=1)
_SALT = "chat account"


@dataclass(frozen=True)
class LinkOffer:
    bot_id: str
    workspace: str
    person_id: str
    name: str
    address: str  # a digest of the profile's


def link_offer_url(bot: Bot, person_id: str, name: str, email: str) -> str:
    offer = LinkOffer(str(bot.pk), bot.workspace, person_id, storable(name), digest(email))
    return public_url("chat_apps:link", signing.dumps(astuple(offer), salt=_SALT))


def read_link_offer(viewer: Member, token: str) -> ChatAccount:
    """The unsaved account that the token would link to the viewer. Raises `Refused`."""
    try:
        offer = LinkOffer(*signing.loads(token, salt=_SALT, max_age=OFFER_LASTS))
        bot = Bot.objects.get(pk=offer.bot_id, workspace=offer.workspace)
    except (signing.BadSignature, Bot.DoesNotExist):
        raise Refused("This link no longer works. Write to the bot for a new one.") from None
    member = Member.objects.active().filter(user=viewer.user_id, organization=bot.organization_id)
    if offer.address != digest(viewer.email) or not member:
        raise Refused(
            "This link is for the member whose email address is in the chat profile. "
            f"You are signed in as {viewer.email}."
        )
    return ChatAccount(
        member=member[0],
        app_name=bot.app_name,
        workspace=bot.workspace,
        person_id=offer.person_id,
        name=f"{offer.name or offer.person_id} in {bot.workspace_name}",
    )


@transaction.atomic
def link_account(offered: ChatAccount) -> None:
    same = {name: getattr(offered, name) for name in ("app_name", "workspace", "person_id")}
    member = offered.member
    account, is_new = member.chat_accounts.get_or_create(**same, defaults={"name": offered.name})
    if is_new:
        audit(member, "linked", account, member=member.email)


@transaction.atomic
def unlink_accounts(actor: Actor, accounts: QuerySet[ChatAccount]) -> None:
    for account in accounts:
        audit(actor, "unlinked", account, member=account.member.email)
        account.delete()
