from pathlib import Path
from typing import Any

from django.core.management.base import CommandError, CommandParser
from django.template.defaultfilters import pluralize

from core.yaml_files import Document, YamlError, read_document
from pinkfish.management.base import PinkfishCommand
from pinkfish.operations.database import migrate
from pinkfish.workspace.apply import apply_workspace
from pinkfish.workspace.document import parse_workspace


class Command(PinkfishCommand):
    help = "Make one organization match a workspace file."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("file", type=Path)
        parser.add_argument("--dry-run", action="store_true", help="Only say what would change.")

    def handle(self, *, file: Path, dry_run: bool, **_: Any) -> None:
        try:
            source = file.read_bytes()
        except OSError as error:
            raise CommandError(f"{file}: {error.strerror}.") from None
        document = Document(None, None, b"")
        try:
            document = read_document(source)
            workspace = parse_workspace(document.content)
            migrate()
            report = apply_workspace(workspace, dry_run=dry_run)
        except YamlError as error:
            raise CommandError(f"{file}, {document.describe(error)} Nothing changed.") from None
        for warning in report.warnings:
            self.stderr.write(f"Warning: {file}, {document.describe(warning)}")
        for slug, count in report.tool_counts.items():
            self.stdout.write(f"{slug} lists {count} tool{pluralize(count)}.")
        for change in report.changes or ["Nothing to change."]:
            self.stdout.write(change)
        if dry_run:
            self.stdout.write("This was a dry run: nothing was stored.")
