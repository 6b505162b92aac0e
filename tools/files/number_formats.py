"""Showing a number as a spreadsheet does, by its format code (ECMA-376 part 1, 18.8.31)."""

import datetime
import operator
import re
from decimal import ROUND_HALF_UP, Context, Decimal
from fractions import Fraction
from functools import lru_cache
from typing import NamedTuple

DATE = "yyyy-mm-dd"
# The formats that a workbook names by number only. Its library knows the western dates.
BUILT_IN = {
    1: "0",
    2: "0.00",
    3: "#,##0",
    4: "#,##0.00",
    9: "0%",
    10: "0.00%",
    11: "0.00E+00",
    12: "# ?/?",
    13: "# ??/??",
    48: "##0.0E+0",
    **dict.fromkeys((5, 6, 37, 38, 41, 42), "#,##0;(#,##0)"),
    **dict.fromkeys((7, 8, 39, 40, 43, 44), "#,##0.00;(#,##0.00)"),
    **dict.fromkeys((*range(27, 37), *range(50, 59), *range(71, 82)), DATE),
}

_TOKEN = re.compile(r'"[^"]*"?|\\.|[_*].|\[[^\]]*\]|general|e[+-]|.', re.IGNORECASE | re.DOTALL)
_CONDITION = re.compile(r"\[(<=|>=|<>|<|>|=)\s*(-?\d+\.?\d*)\]")
_COMPARE = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "=": operator.eq,
    "<>": operator.ne,
}
_PLACES = ("0", "#", "?")
_FRACTION = re.compile(r"(?:([0#?,]+)[^0#?/]+)?[0#?]+[^0#?/]?/[^0-9#?]?([1-9]\d*|[0#?]+)")
_EXACT = Context(prec=1_000, rounding=ROUND_HALF_UP)


class _Section(NamedTuple):
    tokens: list[str]
    condition: tuple[str, float] | None


def general(value: float) -> str:
    """With the 15 digits that a spreadsheet keeps."""
    return f"{value:.15g}".upper()


@lru_cache(maxsize=1_000)
def is_date(code: str) -> bool:
    return any(token.lower() in ("y", "d", "h") for token in _sections(code)[0].tokens)


def serial_to_moment(days: float, *, from_1904: bool = False) -> datetime.date:
    """The date, with its time if it has one, that a spreadsheet stores as a count of days."""
    start = datetime.datetime(1904, 1, 1) if from_1904 else datetime.datetime(1899, 12, 30)
    moment = start + datetime.timedelta(seconds=round(days * 86_400))
    return moment if days % 1 else moment.date()


def format_number(value: float, code: str) -> str:
    tokens, is_signed = _pick(_sections(code), value)
    if any(token.lower() in ("general", "@") for token in tokens):
        digits = general(abs(value))
        text = "".join(digits if t.lower() in ("general", "@") else _literal(t) for t in tokens)
    else:
        number = Decimal(general(abs(value))).scaleb(2 * tokens.count("%"))
        text = _format(number, tokens)
    is_negative = value < 0 and is_signed and re.search("[1-9]", text)
    return ("-" if is_negative else "") + " ".join(text.split())


@lru_cache(maxsize=1_000)
def _sections(code: str) -> list[_Section]:
    sections = [_Section([], None)]
    for token in _TOKEN.findall(code):
        if token == ";":  # noqa: S105
            sections.append(_Section([], None))
        elif found := _CONDITION.fullmatch(token):
            sections[-1] = sections[-1]._replace(condition=(found[1], float(found[2])))
        else:
            sections[-1].tokens.append(token)
    # The last may be for text.
    return [each for each in sections[:3] if "@" not in each.tokens] or sections[:1]


def _pick(sections: list[_Section], value: float) -> tuple[list[str], bool]:
    """The section for this value, and whether it leaves the minus sign to us."""
    if any(each.condition for each in sections):
        for tokens, condition in sections:
            if not condition or _COMPARE[condition[0]](value, condition[1]):
                return tokens, not any(_literal(each) in ("-", "(") for each in tokens[:2])
        return ["General"], True
    index = 1 if value < 0 else 2 if value == 0 else 0
    if index >= len(sections):
        return sections[0].tokens, True
    # Where only a colour tells that it is negative, text needs the sign.
    is_marked = any(set(_literal(each)) - set("0#?,.% $€£¥") for each in sections[index].tokens)
    is_alike = _plain(sections[index].tokens) == _plain(sections[0].tokens)
    return sections[index].tokens, is_alike or not is_marked


def _plain(tokens: list[str]) -> str:
    return "".join(map(_literal, tokens)).strip()


def _literal(token: str) -> str:
    match token[0]:
        case '"':
            return token.strip('"')
        case "\\":
            return token[1:]
        case "[" if token.startswith("[$"):
            return token[2:-1].partition("-")[0]
        case "[" | "_" | "*":
            return ""
        case _:
            return token


def _format(number: Decimal, tokens: list[str]) -> str:
    # One character a token, so that a match's positions are the tokens' too.
    shape = "".join(each if len(each) == 1 else " " for each in tokens)
    if found := _FRACTION.search(shape):
        before, after = _plain(tokens[: found.start()]), _plain(tokens[found.end() :])
        return f"{before}{_fraction(number, bool(found[1]), found[2])} {after}"
    at = next((at for at, each in enumerate(tokens) if each.upper() in ("E+", "E-")), None)
    if at is None:
        return _fixed(number, tokens, shape)
    whole, _, decimals = shape[:at].partition(".")
    step = max(sum(map(whole.count, _PLACES)), 1)
    rounded = Context(step + sum(map(decimals.count, _PLACES)), ROUND_HALF_UP).plus(number)
    power = rounded.adjusted() // step * step if number else 0
    sign = "-" if power < 0 else "+" * tokens[at].endswith("+")
    mantissa = _fixed(number.scaleb(-power), tokens[:at], shape[:at])
    return f"{mantissa}E{sign}{_fill(str(abs(power)), tokens[at + 1 :])}"


def _fraction(number: Decimal, has_whole: bool, below: str) -> str:
    whole = int(number) if has_whole else 0
    if below[0] in _PLACES:
        nearest = Fraction(number - whole).limit_denominator(10 ** len(below) - 1)
        numerator, denominator = nearest.as_integer_ratio()
    else:
        denominator = int(below)
        numerator = int(_EXACT.to_integral((number - whole) * denominator))
    if has_whole and numerator in (0, denominator):
        return str(whole + bool(numerator))
    return f"{whole or ''} {numerator}/{denominator}".lstrip()


def _fixed(number: Decimal, tokens: list[str], shape: str) -> str:
    if not re.search("[0#?]", shape):
        return "".join(map(_literal, tokens))
    point = shape.find(".") if "." in shape else len(shape)
    # A comma between digits groups them. One after them divides by 1,000.
    is_grouped = bool(re.search("[0#?],+[0#?]", shape[:point]))
    thousands = sum(map(len, re.findall("(?<=[0#?]),+(?![0#?,])", shape)))
    before, after = ([t for t in part if t != ","] for part in (tokens[:point], tokens[point:]))
    places = [each for each in after if each in _PLACES]
    rounded = _EXACT.quantize(number.scaleb(-3 * thousands), Decimal(1).scaleb(-len(places)))
    whole, _, decimals = f"{rounded:f}".partition(".")
    least = len("".join(places).rstrip("#?"))
    digits = iter(decimals.rstrip("0").ljust(least, "0"))
    text = "".join(next(digits, "") if each in _PLACES else _literal(each) for each in after)
    return _fill(whole.lstrip("0"), before, is_grouped) + text


def _fill(digits: str, tokens: list[str], is_grouped: bool = False) -> str:
    """Put a whole number's digits in their places, from the right. The first takes the rest."""
    places = [at for at, each in enumerate(tokens) if each in _PLACES]
    digits = digits.rjust(len("".join(tokens[at] for at in places).lstrip("#?")), "0")
    marked = [
        digit + "," * (is_grouped and at > 0 and at % 3 == 0)
        for at, digit in enumerate(reversed(digits))
    ]
    pieces = list(map(_literal, tokens))
    for at in reversed(places[1:]):
        pieces[at] = marked.pop(0) if marked else ""
    first = places[0] if places else len(pieces)
    pieces[first : first + 1] = reversed(marked)
    return "".join(pieces)
