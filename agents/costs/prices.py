"""Which price applies to a model, and what a request costs at it.

The bundled list is that of `genai-prices`, which is never asked to update it. It is slow to load,
so it is imported where it is used: keep `find_price` off the event loop.
"""

import re
from dataclasses import dataclass
from decimal import Decimal
from functools import lru_cache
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
    from genai_prices.types import ModelPrice

    if model.input_usd is not None and model.output_usd is not None:
        return Price(ModelPrice(**{key: getattr(model, name) for name, (key, _) in _RATES.items()}))
    seller, listed = _find_listing(model.provider, model.base_url, model.model)
    # Azure's name is that of a deployment, which anything may stand behind.
    if not listed or (seller.id == Provider.AZURE and listed.id != model.model.lower()):
        return None
    rates = listed.get_prices(timezone.now())
    if rates.input_mtok is None or rates.output_mtok is None:
        return None
    return Price(rates, f"{listed.id} at {seller.name}")


@lru_cache
def _find_listing(provider: str, base_url: str, name: str) -> tuple[Any, Any]:
    """The seller, and its entry for the model. An unknown address is a proxy for the provider."""
    from genai_prices.data import providers

    sellers = [each for each in providers if _sells_at(each, base_url)]
    sellers += [each for each in providers if each.id == _LIST_NAMES.get(provider, provider)]
    if not sellers:
        return None, None
    return sellers[0], sellers[0].find_model(name, all_providers=providers)


def _sells_at(seller: Any, base_url: str) -> bool:
    url = f"{base_url.strip().lower()}/"
    found = re.match(seller.api_pattern, url)
    # A pattern may match the start of another's host.
    return bool(found and re.match(r"https://[^/]+/", url[: found.end() + 1]))
