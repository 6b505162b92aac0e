"""Cron expressions and time zones: reading what people type, and finding the next times."""

from collections.abc import Iterator
from datetime import UTC, datetime
from functools import cache
from itertools import islice
from zoneinfo import ZoneInfo, available_timezones

from cronsim import CronSim, CronSimError

from core.errors import Refused

TIMES_SHOWN = 5

PRESETS = {
    "hourly": "0 * * * *",
    "daily": "0 0 * * *",
    "midnight": "0 0 * * *",
    "weekly": "0 0 * * 0",
    "monthly": "0 0 1 * *",
    "yearly": "0 0 1 1 *",
    "annually": "0 0 1 1 *",
}


def parse_cron(typed: str) -> str:
    """The five-field form of an expression or a preset such as "daily". Raises `Refused`."""
    fields = typed.replace("?", "*").split()
    cron = " ".join(fields)
    if preset := PRESETS.get(cron.lower().removeprefix("@")):
        return preset
    if len(fields) != 5:
        raise Refused(
            "Write five fields, as in 30 9 * * 1-5: minute, hour, day of month, month and weekday."
        )
    try:
        next(CronSim(cron, datetime.now(UTC)))
    except CronSimError as error:
        raise Refused(f"{error} in “{cron}”.") from None
    except StopIteration:
        raise Refused(f"“{cron}” names a day that never comes.") from None
    return cron


@cache
def zone_names() -> list[str]:
    # "localtime" would differ from one host to the next.
    return sorted(available_timezones() - {"localtime", "Factory"})


def parse_zone(typed: str) -> str:
    """The full name of a zone, given in any letter case or by its city alone. Raises `Refused`."""
    wanted = "_".join(typed.lower().split())
    exact = [name for name in zone_names() if name.lower() == wanted]
    found = exact or [name for name in zone_names() if name.lower().endswith(f"/{wanted}")]
    if len(found) > 1:
        raise Refused(f"“{typed}” could be {' or '.join(found)}. Write the whole name.")
    if not found:
        raise Refused(f"There is no time zone “{typed}”. Write it like America/New_York.")
    return found[0]


def times_after(cron: str, zone: str, moment: datetime) -> Iterator[datetime]:
    """The times after `moment`, in UTC, since Python compares local times by their wall clocks."""
    for local in CronSim(cron, moment.astimezone(ZoneInfo(zone))):
        # From within a repeated hour, cronsim also gives times of that hour's first pass.
        if (time := local.astimezone(UTC)) > moment:
            yield (moment := time)


def describe_schedule(cron: str, zone: str, moment: datetime) -> dict[str, object]:
    """The rule in words, and its next times as the zone's clocks will show them."""
    times = islice(times_after(cron, zone, moment), TIMES_SHOWN)
    return {
        "in_words": CronSim(cron, moment).explain(),
        "zone": zone,
        "times": [f"{time.astimezone(ZoneInfo(zone)):%a %d %b %Y, %H:%M %Z}" for time in times],
    }
