from pathlib import Path
from typing import Any

from django.core.management.base import CommandError, CommandParser

from pinkfish.management.base import PinkfishCommand
from pinkfish.operations.backups import restore_backup


class Command(PinkfishCommand):
    help = "Fill a new install from an archive that `backup` wrote."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("file", type=Path)

    def handle(self, *, file: Path, **_: Any) -> None:
        try:
            restore_backup(file)
        except OSError as error:
            raise CommandError(error) from None
        self.stdout.write("Restored. Start Pinkfish.")
