from typing import Any

from django.core.management.base import CommandParser

from accounts.audit import OPERATOR
from accounts.models import Member, User
from accounts.models.tokens import Scope
from accounts.tokens import DEFAULT_DAYS, issue_token
from core.errors import Refused
from gateway.models import ToolSet
from pinkfish.management.base import MemberCommand, choose_organization


class Command(MemberCommand):
    help = "Print a new platform token for a member."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("email")
        parser.add_argument("--scope", choices=Scope.values, default=Scope.GATEWAY.value)
        parser.add_argument("--organization", help="Its slug, if the person is in several.")
        parser.add_argument("--name", default="Command line")
        parser.add_argument("--days", type=int, default=DEFAULT_DAYS)
        parser.add_argument("--set", help="The slug of the only tool set that it may reach.")

    def handle(self, *, email: str, organization: str | None, **options: Any) -> None:
        memberships = Member.objects.filter(user__email=User.objects.normalize_email(email))
        if not memberships:
            raise Refused(f"{email} is not a member of any organization.")
        member = memberships.filter(organization=choose_organization(organization, email)).first()
        if member is None:
            raise Refused(f"{email} is not a member of {organization}.")
        tool_set = ToolSet.objects.restrict(member).filter(slug=options["set"]).first()
        if options["set"] is not None and tool_set is None:
            raise Refused(f"There is no tool set “{options['set']}” that {email} may use.")
        name, scope, days = options["name"], options["scope"], options["days"]
        _, jwt = issue_token(OPERATOR, member, name, scope, days, tool_set)
        self.stdout.write(jwt)
