import hashlib
import json
from decimal import Decimal

from django.core.exceptions import ValidationError
from django.core.validators import MinValueValidator
from django.db import models

from accounts.models import Organization
from agents.llm.messages import ModelSettings
from connections.models.server import validate_server_url
from core.db.fields import Record
from core.secrets import SealedField, unseal
from core.slugs import SlugField

PRICES = ("input_usd", "output_usd", "cache_read_usd", "cache_write_usd")


def _price_field(label: str) -> "models.DecimalField[Decimal | None, Decimal | None]":
    """In US dollars for a million tokens."""
    return models.DecimalField(
        label,
        max_digits=12,
        decimal_places=6,
        null=True,
        blank=True,
        validators=[MinValueValidator(0)],
    )


class LanguageModel(Record):
    """A provider's model with the organization's key. The first in order is the default."""

    class Provider(models.TextChoices):
        OPENAI = "openai", "OpenAI"
        ANTHROPIC = "anthropic", "Anthropic"
        GOOGLE = "google", "Google"
        OLLAMA = "ollama", "Ollama"
        OPENROUTER = "openrouter", "OpenRouter"
        DEEPSEEK = "deepseek", "DeepSeek"
        MOONSHOT = "moonshot", "Moonshot (Kimi)"
        AZURE = "azure", "Azure OpenAI"
        COMPATIBLE = "openai-compatible", "OpenAI-compatible"

    organization = models.ForeignKey(Organization, models.CASCADE, related_name="language_models")
    slug = SlugField()
    name = models.CharField(max_length=100)
    provider = models.CharField(max_length=20, choices=Provider)
    model = models.CharField(max_length=200, help_text="The provider's name for the model.")
    base_url = models.CharField(
        "base URL", max_length=2000, blank=True, validators=[validate_server_url]
    )
    sealed_api_key = SealedField()
    sealed_headers = SealedField()
    context_tokens = models.PositiveIntegerField(
        "context size, in tokens", null=True, blank=True, validators=[MinValueValidator(2000)]
    )
    input_usd = _price_field("input price")
    output_usd = _price_field("output price")
    cache_read_usd = _price_field("cached input price")
    cache_write_usd = _price_field("cache write price")
    sees_images = models.BooleanField("can see pictures", null=True, blank=True)
    # Its `fingerprint` when its provider said that it takes no pictures.
    refused_images_as = models.CharField(max_length=64, blank=True, editable=False)
    is_default = models.BooleanField("default", default=False)

    class Meta:
        ordering = ["-is_default", "created_at"]
        verbose_name = "model"
        constraints = [models.UniqueConstraint(fields=["organization", "slug"], name="model_slug")]

    def __str__(self) -> str:
        return self.name

    def clean(self) -> None:
        if self.provider == self.Provider.COMPATIBLE and not self.base_url:
            raise ValidationError({"base_url": "An OpenAI-compatible provider needs its URL."})
        if self.provider == self.Provider.AZURE and not self.base_url:
            raise ValidationError({"base_url": "Azure OpenAI needs your resource's endpoint."})
        missing = [name for name in PRICES if getattr(self, name) is None]
        if len(missing) < len(PRICES) and missing and missing[0] in PRICES[:2]:
            raise ValidationError({missing[0]: "Your own price needs both input and output."})

    @property
    def fingerprint(self) -> str:
        return hashlib.sha256(f"{self.provider} {self.model} {self.base_url}".encode()).hexdigest()

    @property
    def can_see(self) -> bool:
        """As an admin set it. Otherwise yes, until this model at this address has refused."""
        if self.sees_images is not None:
            return self.sees_images
        return self.refused_images_as != self.fingerprint

    def record_refused_images(self) -> None:
        self.refused_images_as = self.fingerprint
        LanguageModel.objects.filter(pk=self.pk).update(refused_images_as=self.fingerprint)

    def headers(self) -> dict[str, str]:
        """The extra headers of each request. Their values are secrets."""
        return json.loads(unseal(self.sealed_headers) or "{}")

    def settings(self) -> ModelSettings:
        key, headers = unseal(self.sealed_api_key), tuple(self.headers().items())
        return ModelSettings(
            self.provider, self.model, self.base_url, key, self.context_tokens, headers
        )
