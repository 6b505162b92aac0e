from typing import Any

from django.core.management.base import CommandParser
from django.db import transaction

from accounts.audit import OPERATOR
from accounts.sign_in.domains import claim_domain, remove_domain, verify_domain
from pinkfish.management.base import MemberCommand, choose_organization


class Command(MemberCommand):
    help = "Verify that a domain is an organization's, so that its people join by single sign-on."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("domain")
        parser.add_argument("--organization", help="Its slug, if there are several.")
        parser.add_argument("--remove", action="store_true")

    def handle(self, *, domain: str, organization: str | None, remove: bool, **_: Any) -> None:
        owner = choose_organization(organization)
        with transaction.atomic():
            claimed = claim_domain(OPERATOR, owner, domain)
            if remove:
                remove_domain(OPERATOR, claimed)
            else:
                verify_domain(claimed)
        verb = "no longer join" if remove else "now join"
        self.stdout.write(f"People at {claimed} {verb} {owner.slug} by single sign-on.")
