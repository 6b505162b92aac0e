from collections.abc import Iterator
from typing import Annotated, Self
from uuid import UUID

from agents.llm.actions import ADDRESS, seal_headers
from agents.models import LanguageModel
from agents.models.language_model import PRICES
from connections.redaction import redact_url
from core.secrets import seal, unseal
from pinkfish.workspace.entries import AnyCase, Dollars, NamedEntry, WorkspaceContext
from pinkfish.workspace.sections.tool_selection import DELETED_ID

SAME_NAMED_FIELDS = {
    "provider",
    "model",
    "context_tokens",
    "sees_images",
    *PRICES,
}


def read_model(context: WorkspaceContext, slug: str | None) -> LanguageModel | None:
    """What a `model` key names. For the id of a deleted model, an unsaved one."""
    if slug and DELETED_ID.fullmatch(slug):
        return context.stored(LanguageModel, slug) or LanguageModel(pk=UUID(slug))
    return context.find(LanguageModel, slug, "model") if slug else None


class ModelEntry(NamedEntry):
    provider: Annotated[str, AnyCase]
    model: str
    base_url: str = ""
    api_key_env: str = ""
    headers_env: dict[str, str] | None = None  # from a header's name to a variable's
    context_tokens: int | None = None
    sees_images: bool | None = None
    monthly_token_budget: int | None = None
    input_usd: Dollars | None = None
    output_usd: Dollars | None = None
    cache_read_usd: Dollars | None = None
    cache_write_usd: Dollars | None = None
    default: bool = False

    def declare(self, context: WorkspaceContext) -> None:
        fields = {name: getattr(self, name) for name in SAME_NAMED_FIELDS}
        fields["is_default"] = self.default
        stored = context.stored(LanguageModel, self.slug)
        is_same_model = stored and (stored.provider, stored.model) == (self.provider, self.model)
        if is_same_model and self.model_fields_set.isdisjoint(PRICES):
            # Those that an admin entered stay, since a budget needs them.
            fields |= {name: getattr(stored, name) for name in PRICES}
        stored_url = stored.base_url if stored else ""
        fields["base_url"] = context.restore_secrets([self.base_url], [stored_url], "base_url")[0]
        if stored and any(fields[name] != getattr(stored, name) for name in ADDRESS):
            self._refuse_stored_secrets(context, stored)
        if self.api_key_env:
            key = context.read_secret(self.api_key_env, "api_key_env")
            if not stored or unseal(stored.sealed_api_key) != key:
                fields["sealed_api_key"] = seal(key)
        if self.headers_env is not None:
            headers = {
                name: context.read_secret(variable, "headers_env", name)
                for name, variable in self.headers_env.items()
            }
            if not stored or stored.headers() != headers:
                with context.at("headers_env"):
                    fields["sealed_headers"] = seal_headers(headers)
        model = context.upsert(LanguageModel, self.slug, name=self.display_name, **fields)
        context.declare_budget(model, self.monthly_token_budget, "monthly_token_budget")

    def _refuse_stored_secrets(self, context: WorkspaceContext, stored: LanguageModel) -> None:
        if stored.sealed_api_key and not self.api_key_env:
            raise context.error(
                "The stored key is sent only to the provider and URL that it was entered for. "
                "Name a key in api_key_env, or remove the stored one in the console."
            )
        if stored.sealed_headers and self.headers_env is None:
            raise context.error(
                "The stored headers are sent only to the provider and URL that they were entered "
                "for. Name them in headers_env, or write “headers_env: {}”."
            )

    @classmethod
    def export(cls, context: WorkspaceContext) -> Iterator[Self]:
        for each in context.rows(LanguageModel):
            plain = {name: getattr(each, name) for name in SAME_NAMED_FIELDS}
            plain["monthly_token_budget"] = context.budgets.get(each.pk)
            plain["base_url"] = redact_url(each.base_url)
            yield cls(slug=each.slug, name=each.name, default=each.is_default, **plain)
