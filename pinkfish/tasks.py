from datetime import timedelta

from django.conf import settings
from django.core.management import call_command
from django.utils import timezone

from accounts.submit_once import erase_old_submits
from core.background import every
from core.db.stored_files import delete_postponed_files
from pinkfish.operations.retention import delete_older_than


@every(seconds=600)
def apply_retention() -> None:
    call_command("clearsessions")
    if settings.PINKFISH_RETENTION_DAYS > 0:
        delete_older_than(timezone.now() - timedelta(days=settings.PINKFISH_RETENTION_DAYS))


@every(seconds=60)
def delete_files() -> None:
    delete_postponed_files()


@every(seconds=60)
def erase_submits() -> None:
    erase_old_submits()
