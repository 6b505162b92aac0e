"""Amounts in US dollars, exact to a billionth."""

from decimal import ROUND_CEILING, ROUND_HALF_UP, Decimal
from typing import Any

from django.db import models

PLACES = 9
UNKNOWN = "Unknown"
ZERO = Decimal(0)


def to_units(dollars: Decimal) -> int:
    """Billionths, rounded up so that nothing which has a price becomes free."""
    return int(dollars.scaleb(PLACES).to_integral_value(ROUND_CEILING))


def from_units(units: int) -> Decimal:
    return Decimal(units).scaleb(-PLACES)


class DollarsField(models.Field):
    """A `Decimal` that is kept as billionths, since SQLite would add decimals as floats."""

    empty_strings_allowed = False

    def get_internal_type(self) -> str:
        return "BigIntegerField"

    def get_prep_value(self, value: Any) -> int | None:
        return None if value is None else to_units(Decimal(value))

    def from_db_value(self, value: int | None, *_: Any) -> Decimal | None:
        return None if value is None else from_units(value)


def plain_number(amount: Decimal) -> str:
    """Every digit, with no exponent and no zeros at the end."""
    return f"{amount.normalize():f}"


def format_usd(amount: Decimal | None) -> str:
    """In cents, or below a dollar in up to three digits. Only a true zero shows as zero."""
    if amount is None:
        return UNKNOWN
    places = 2 - amount.adjusted() if 0 < amount < 1 else 2
    rounded = amount.quantize(Decimal(1).scaleb(-places), ROUND_HALF_UP)
    whole, _, fraction = f"{rounded:,f}".partition(".")
    return f"${whole}.{fraction.rstrip('0'):0<2}"
