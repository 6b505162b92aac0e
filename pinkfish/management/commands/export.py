from typing import Any

from django.core.management.base import CommandError, CommandParser

from accounts.models import Organization
from pinkfish.management.base import PinkfishCommand
from pinkfish.operations.database import migrate
from pinkfish.workspace.document import export_workspace


class Command(PinkfishCommand):
    help = "Print the workspace file of an organization, without secrets."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("organization", help="The organization's slug.")

    def handle(self, *, organization: str, **_: Any) -> None:
        migrate()
        found = Organization.objects.filter(slug=organization.lower()).first()
        if found is None:
            known = ", ".join(Organization.objects.values_list("slug", flat=True)) or "none"
            raise CommandError(f"There is no organization “{organization}”. There are: {known}.")
        self.stdout.write(export_workspace(found), ending="")
