from pathlib import Path
from typing import Any

from django.core.management.base import CommandError, CommandParser
from django.db import connection

from pinkfish.management.base import PinkfishCommand
from pinkfish.operations.backups import write_backup


class Command(PinkfishCommand):
    help = "Write the database, files and keys to one archive. The server may be running."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("file", type=Path)

    def handle(self, *, file: Path, **_: Any) -> None:
        if not connection.introspection.table_names():
            raise CommandError("There is nothing to back up. Is PINKFISH_DATA_DIR right?")
        try:
            lost = write_backup(file)
        except OSError as error:
            raise CommandError(error) from None
        self.stdout.write(f"Wrote {file}. It holds the keys, so keep it as you would a password.")
        if lost:
            self.stderr.write(f"Stored files that were missing, and are not in it: {lost}")
