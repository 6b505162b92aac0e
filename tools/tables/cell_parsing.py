"""What a cell's text can mean, under each convention for numbers and dates."""

import calendar
import datetime
import math
import re
import unicodedata
from contextlib import suppress
from functools import lru_cache

POINT, COMMA = "point", "comma"  # the decimal mark
DAY_FIRST, MONTH_FIRST = "day", "month"
NUMBER_CONVENTIONS = frozenset({POINT, COMMA})
DATE_CONVENTIONS = frozenset({DAY_FIRST, MONTH_FIRST})

# A spreadsheet keeps no more, so anything longer is an identifier.
MAX_DIGITS = 15
MAX_SPELLING_CHARACTERS = 40

# The value under each convention that can read the text.
ParsedValues = dict[str, int | float | str]

# What people and programs write where there is no value.
NO_VALUE = frozenset({"n/a", "na", "#n/a", "n.a.", "null", "none", "nan", "-", "--", "–", "—"})

_CURRENCY = (
    r"(?:[A-Z]{1,2})?\$|[€£¥￥₹₩₽₺₪₫₴₦₱฿]|kr\.?|zł|Kč|USD|EUR|GBP|JPY|CHF|CAD|AUD|NZD|CNY|INR|SEK"
    r"|NOK|DKK|PLN|CZK|HUF|BRL|MXN|ZAR|SGD|HKD|KRW|AED"
)
_UNIT_BEFORE = re.compile(rf"(?P<a>[-\u2212+(]?)(?P<unit>{_CURRENCY}) ?(?P<b>.+)")
_UNIT_AFTER = re.compile(rf"(?P<a>.+?) ?(?P<unit>{_CURRENCY}|%)(?P<b>[)-]?)")
_NEGATIVE = re.compile(r"[-\u2212](.+)|\((.+)\)|(.+)-")
_NUMBERS = {
    convention: re.compile(
        rf"(?P<whole>0|[1-9]\d*|[1-9]\d{{0,2}}(?:[{groups}'’ ]\d{{3}})+(?!.*[eE])|(?=[{mark}]))"
        rf"(?:[{mark}](?P<part>\d+))?(?P<power>[eE][+-]\d{{1,3}}|(?(part)[eE]\d{{1,3}}))?",
        re.ASCII,
    )
    for convention, mark, groups in [(POINT, ".", ","), (COMMA, ",", ".")]
}
# Postcodes and account numbers, card numbers, IP addresses and telephone numbers.
_IDENTIFIER = re.compile(
    rf"0\d+|\d{{{MAX_DIGITS + 1},}}|([012]?\d?\d\.){{3}}[012]?\d?\d|\d{{3}} \d{{3}} \d{{3}}"
    r"|\+\d{7,}"
)

_ISO_TIME = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d", re.ASCII)
_TIME = re.compile(r"(.+?),?[ T](\d\d?):(\d\d)(?::(\d\d))?(?: ?([ap])m)?", re.IGNORECASE)
_YEAR_FIRST = re.compile(r"(\d{4})[-/.](\d\d?)[-/.](\d\d?)")
_YEAR_LAST = re.compile(r"(\d\d?)([-/.])(\d\d?)\2(\d{4}|(?<=/)\d\d)")
_DAY_AND_NAME = re.compile(r"(?P<day>\d\d?)\.?[ -](?P<name>[a-z]+)\.?[ -](?P<year>\d{4}|\d\d)")
_NAME_AND_DAY = re.compile(r"(?P<name>[a-z]+)\.? (?P<day>\d\d?),? (?P<year>\d{4})")
_MONTHS = {
    name.lower(): number
    for names in (calendar.month_name, calendar.month_abbr)
    for number, name in enumerate(names)
} | {"sept": 9}


def is_identifier(text: str) -> bool:
    return bool(_IDENTIFIER.fullmatch(text))


def parse_amount(text: str) -> tuple[ParsedValues, str]:
    """A number and its unit, which is a currency, "%" or empty."""
    if len(text) > MAX_SPELLING_CHARACTERS:
        return {}, ""
    found = _UNIT_BEFORE.fullmatch(text) or _UNIT_AFTER.fullmatch(text)
    if not found:
        return parse_number(text), ""
    readings = parse_number(found["a"] + found["b"])
    if "," in text and POINT in readings and text.lstrip("-(")[0] in "$£¥":
        readings.pop(COMMA, None)  # nobody writes $1,500 for a dollar and a half
    return readings, found["unit"]


def parse_number(text: str) -> ParsedValues:
    if len(text) > MAX_SPELLING_CHARACTERS:
        return {}
    # Full-width digits, but not "²" or "½".
    if not text.isascii():
        text = "".join(unicodedata.normalize("NFKC", c) if c > "\uff00" else c for c in text)
        text = re.sub("[\u00a0\u202f\u2009]", " ", text)
    negative = _NEGATIVE.fullmatch(text)
    digits = next(filter(None, negative.groups())) if negative else text.removeprefix("+")
    readings: ParsedValues = {}
    for convention, pattern in _NUMBERS.items():
        if digits and (found := pattern.fullmatch(digits)):
            whole = re.sub(r"\D", "", found["whole"]) or "0"
            value = float(f"{whole}.{found['part'] or 0}{found['power'] or ''}")
            if math.isfinite(value) and len(whole) <= MAX_DIGITS:
                readings[convention] = plain_number(-value if negative else value)
    return readings


def plain_number(value: float) -> int | float:
    """12.0 as 12, and without the noise past a spreadsheet's precision."""
    value = float(f"{value:.{MAX_DIGITS}g}")
    return int(value) if value.is_integer() and abs(value) < 10**MAX_DIGITS else value


@lru_cache(maxsize=20_000)
def parse_date(text: str) -> ParsedValues:
    """As ISO 8601, which sorts as text."""
    if len(text) > MAX_SPELLING_CHARACTERS:
        return {}
    if _ISO_TIME.fullmatch(text):
        with suppress(ValueError):
            exact = datetime.datetime.fromisoformat(text).isoformat()
            return {DAY_FIRST: exact, MONTH_FIRST: exact}
    timed = _TIME.fullmatch(text)
    readings: ParsedValues = {}
    for convention, (year, month, day) in _date_parts(
        (timed[1] if timed else text).lower()
    ).items():
        with suppress(ValueError):
            # Two digits are read as spreadsheets read them.
            year += 0 if year > 99 else 2000 if year < 30 else 1900
            date = datetime.date(year, month, day).isoformat()
            readings[convention] = f"{date}T{_time(timed)}" if timed else date
    return readings


def _date_parts(text: str) -> dict[str, tuple[int, int, int]]:
    if found := _YEAR_FIRST.fullmatch(text):
        return dict.fromkeys(DATE_CONVENTIONS, (int(found[1]), int(found[2]), int(found[3])))
    if found := _YEAR_LAST.fullmatch(text):
        year, first, second = int(found[4]), int(found[1]), int(found[3])
        if found[2] == ".":
            return dict.fromkeys(DATE_CONVENTIONS, (year, second, first))
        return {DAY_FIRST: (year, second, first), MONTH_FIRST: (year, first, second)}
    found = _DAY_AND_NAME.fullmatch(text) or _NAME_AND_DAY.fullmatch(text)
    if found and (month := _MONTHS.get(found["name"])):
        return dict.fromkeys(DATE_CONVENTIONS, (int(found["year"]), month, int(found["day"])))
    return {}


def _time(timed: re.Match[str]) -> str:
    hour = int(timed[2])
    if timed[5]:
        hour = hour % 12 + 12 * (timed[5].lower() == "p")
    return datetime.time(hour, int(timed[3]), int(timed[4] or 0)).isoformat()
