from typing import Any

from django.core.management.base import CommandParser

from accounts.audit import OPERATOR
from accounts.joining.invitations import invitation_link, invite, mail_invitation
from accounts.models import Member
from pinkfish.management.base import MemberCommand, choose_organization


class Command(MemberCommand):
    help = "Print a link by which someone joins, or sets a new password."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("email")
        parser.add_argument("--organization", help="Its slug, if there are several.")
        parser.add_argument("--role", choices=Member.Role.values, default=Member.Role.MEMBER.value)
        parser.add_argument("--mail", action="store_true", help="Mail the invitation instead.")

    def handle(self, *, email: str, organization: str | None, role: str, **options: Any) -> None:
        invitation = invite(OPERATOR, choose_organization(organization, email), email, role)
        if options["mail"]:
            mail_invitation(OPERATOR, invitation)
            self.stdout.write(f"Mailed to {invitation.email}.")
        else:
            self.stdout.write(invitation_link(OPERATOR, invitation))
