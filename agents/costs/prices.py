"""Which price applies to a model, and what a request costs at it.

The bundled list is that of `genai-prices`, which is never asked to update it. It is slow to load,
so it is imported where it is used: keep `find_price` off the event loop.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from django.utils import timezone

from agents.llm.messages import Usage
from agents.models import LanguageModel
from core.money import plain_number

Provider = LanguageModel.Provider

# The list's names for the providers, where they differ.
_LIST_NAMES: dict[str, str] = {Provider.MOONSHOT: "moonshotai"}
# For each of a model's own prices, the list's name for it and its label.
_RATES = {
    "input_usd": ("input_mtok", "input"),
    "output_usd": ("output_mtok", "output"),
    "cache_read_usd": ("cache_read_mtok", "cached input"),
    "cache_write_usd": ("cache_write_mtok", "cache write"),
}


@dataclass(frozen=True)
class Price:
    rates: Any  # a `genai_prices.types.ModelPrice`
    listed_as: str = ""  # empty for an admin's own

    def cost_of(self, used: Usage) -> Decimal:
        """Cached tokens that have no rate of their own cost as much as other input."""
        read = min(used.cache_read_tokens, used.input_tokens)
        written = min(used.cache_write_tokens, used.input_tokens - read)
        counts = Usage(used.input_tokens, used.output_tokens, read, written)
        return self.rates.calc_price(counts)["total_price"]

    @property
    def is_free(self) -> bool:
        return not any(vars(self.rates).values())

    def __str__(self) -> str:
        rates = [(getattr(self.rates, key), label) for key, label in _RATES.values()]
        parts = [
            f"${plain_number(getattr(rate, 'base', rate))} {label}"
            for rate, label in rates
            if rate is not None
        ]
        has_tiers = any(hasattr(rate, "tiers") for rate, _ in rates)
        return f"{', '.join(parts)}, per million tokens{' (more in a long prompt)' * has_tiers}"


def find_price(model: LanguageModel) -> Price | None:
    """The price at this moment: the admin's own, or else the list's. None if it is unknown."""
    from genai_prices.data import providers
    from genai_prices.types import ModelPrice

    if model.input_usd is not None and model.output_usd is not None:
        return Price(ModelPrice(**{key: getattr(model, name) for name, (key, _) in _RATES.items()}))
    seller = _find_seller(model, providers)
    listed = seller and seller.find_model(model.model, all_providers=providers)
    # Azure's name is that of a deployment, which anything may stand behind.
    if not listed or (seller.id == Provider.AZURE and listed.id != model.model.lower()):
        return None
    rates = listed.get_prices(timezone.now())
    if rates.input_mtok is None or rates.output_mtok is None:
        return None
    return Price(rates, f"{listed.id} at {seller.name}")


def _find_seller(model: LanguageModel, providers: Iterable[Any]) -> Any:
    """Behind a compatible URL only the address tells who sells a model, whatever its name is."""
    if model.provider != Provider.COMPATIBLE:
        name = _LIST_NAMES.get(model.provider, model.provider)
        return next((each for each in providers if each.id == name), None)
    url = f"{model.base_url.strip().lower()}/"
    for each in providers:
        found = re.match(each.api_pattern, url)
        # A pattern may match the start of another's host.
        if found and re.match(r"https://[^/]+/", url[: found.end() + 1]):
            return each
    return None
