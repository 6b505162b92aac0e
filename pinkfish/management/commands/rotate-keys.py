from typing import Any

from django.conf import settings
from django.core.management.base import CommandParser

from pinkfish.management.base import PinkfishCommand
from pinkfish.operations.key_rotation import retire_keys, rotate_keys


class Command(PinkfishCommand):
    help = "Encrypt every stored secret with a new key. The server may keep running."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument(
            "--retire", action="store_true", help="make no new key, and forget the earlier ones"
        )

    def handle(self, *args: Any, retire: bool, **options: Any) -> str:
        if retire:
            return f"Earlier keys forgotten: {retire_keys()}."
        count = rotate_keys()
        if settings.PINKFISH_ENCRYPTION_KEYS:
            return (
                f"Secrets encrypted with the first key of PINKFISH_ENCRYPTION_KEYS: {count}. "
                "No key was made, since the environment sets them."
            )
        return (
            f"Secrets encrypted with a new key: {count}. Back up keys.json again. "
            "Earlier keys only decrypt now, and `pinkfish rotate-keys --retire` forgets them."
        )
