from pathlib import Path
from typing import Any

from django.core.management.base import CommandError, CommandParser

from pinkfish.management.base import PinkfishCommand
from pinkfish.operations.backups import restore_backup


class Command(PinkfishCommand):
    help = "Fill a new install from an archive that `backup` wrote."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("file", type=Path)
        parser.add_argument(
            "--resume",
            action="store_true",
            help="Pinkfish was stopped before the backup and has not run since: let work go on.",
        )

    def handle(self, *, file: Path, resume: bool, **_: Any) -> None:
        try:
            held = restore_backup(file, resume=resume)
        except OSError as error:
            raise CommandError(error) from None
        if held:
            self.stdout.write("This may have been done after the backup, so it is not repeated:")
        for kind, count in held.items():
            self.stdout.write(f"  {kind}: {count}")
        self.stdout.write("Restored. Start Pinkfish.")
