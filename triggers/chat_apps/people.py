"""Matching a person in a chat app to a member."""

from dataclasses import dataclass

from accounts.models import Member, User
from approvals.argument_display import reveal_hidden_line
from triggers.callers.keys import digest
from triggers.chat_apps.content import Person
from triggers.chat_apps.linking import link_offer_url
from triggers.chat_apps.models import Bot

MAX_NAME_LENGTH = 200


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
    is_deactivated = known.exists() and not known.active().exists()
    is_insider = member is not None or (person.is_colleague and not is_deactivated)
    return Speaker(person.id, label, member, is_insider, link_url)


def _is_linked(bot: Bot, person: Person, member: Member) -> bool:
    same = {"app_name": bot.app_name, "workspace": bot.workspace, "person_id": person.id}
    return person.is_linkable and member.chat_accounts.filter(**same).exists()
