"""The `pinkfish` command."""

import gc
import os
import sys

from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from django.core.management import execute_from_command_line

from core.web.rate_limit import parse_rate


def main() -> None:
    # At Python's default of 700, a tenth of the time goes to looking for cycles.
    gc.set_threshold(20_000)
    os.environ.setdefault("DJANGO_SETTINGS_MODULE", "pinkfish.settings")
    try:
        parse_rate(settings.PINKFISH_RATE_LIMIT)  # which also reads every other setting
    except ImproperlyConfigured as error:
        sys.exit(str(error))
    execute_from_command_line(sys.argv)
