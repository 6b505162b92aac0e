"""Matching a person in a chat app to a member: by a confirmed address, or by signing in."""

from dataclasses import astuple, dataclass
from datetime import timedelta

from django.core import signing
from django.db import transaction
from django.db.models import QuerySet

from accounts.audit import Actor, audit
from accounts.models import Member, User
from approvals.argument_display import reveal_hidden_line
from core.db.fields import storable
from core.errors import Refused
from core.json_values import digest
from core.web.links import public_url
from triggers.chat_apps.adapter import Person
from triggers.chat_apps.models import Bot, ChatAccount

MAX_NAME_LENGTH = 200
OFFER_LASTS = timedelta(hours=1)
_SALT = "chat account"


@dataclass(frozen=True)
class Speaker:
    id: str
    # For the Monitor and the audit log. It proves nothing.
    label: str
    member: Member | None
    # Whether they may speak in a thread that runs as someone else.
    is_insider: bool
    link_url: str = ""  # where they can sign in to be matched to a member

    @property
    def digest(self) -> str:
        return digest(self.id)


def identify_speaker(bot: Bot, person: Person) -> Speaker:
    email = User.objects.normalize_email(person.email)
    known = Member.objects.filter(organization=bot.organization_id, user__email=email)
    member, link_url = known.active().select_related("user").first(), ""
    is_deactivated = member is None and known.exists()
    if not (person.is_confirmed or (member and _is_linked(bot, person, member))):
        member = None
        if email and person.is_linkable:
            link_url = link_offer_url(bot, person.id, reveal_hidden_line(person.name)[:80], email)
    if email and (member or person.is_confirmed or person.is_colleague):
        label = reveal_hidden_line(email)[:MAX_NAME_LENGTH]
    else:
        # Marked, so that no name can pass for a member's address.
        name = reveal_hidden_line(email or person.name)[:MAX_NAME_LENGTH]
        label = f"{name} ({bot.app.label} user {person.id[:80]})".strip()
    is_insider = member is not None or (person.is_colleague and not is_deactivated)
    return Speaker(person.id, label, member, is_insider, link_url)


def _is_linked(bot: Bot, person: Person, member: Member) -> bool:
    same = {"app_name": bot.app_name, "workspace": bot.workspace, "person_id": person.id}
    return person.is_linkable and member.chat_accounts.filter(**same).exists()


@dataclass(frozen=True)
class LinkOffer:
    bot_id: str
    workspace: str
    person_id: str
    name: str
    address: str  # a digest of the profile's


def link_offer_url(bot: Bot, person_id: str, name: str, email: str) -> str:
    """The link is no secret: it works only for the member whose address the profile shows."""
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
