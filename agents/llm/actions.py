"""Actions on an organization's models. Callers have checked that the actor is its admin."""

import json
import re
from collections.abc import Mapping

from django.db import transaction

from accounts.audit import Actor, audit
from agents.llm.messages import ModelError
from agents.models import LanguageModel
from agents.models.language_model import PRICES
from connections.actions import clean_api_key
from core.errors import Refused
from core.event_loop import wait_for
from core.secrets import seal
from core.slugs import unique_slug

SETTINGS = [
    *("name", "provider", "model", "base_url"),
    *("context_tokens", "sees_images"),
    *PRICES,
]
# A stored key and stored headers belong to these.
ADDRESS = {"provider", "base_url"}
MAX_HEADER_CHARACTERS = 8_000

_HEADER_NAME = re.compile(r"[A-Za-z0-9_-]+")
_TRANSPORT_HEADERS = {"connection", "content-length", "content-type", "host", "transfer-encoding"}


@transaction.atomic
def add_language_model(
    actor: Actor, model: LanguageModel, api_key: str, headers: Mapping[str, str] | None = None
) -> None:
    siblings = model.organization.language_models.all()
    model.slug = model.slug or unique_slug(model.name, siblings, frozenset())
    model.sealed_api_key = _seal_api_key(api_key)
    model.sealed_headers = seal_headers(headers or {})
    model.save()
    audit(actor, "created", model, provider=model.provider, model=model.model)


@transaction.atomic
def change_language_model(
    actor: Actor,
    model: LanguageModel,
    api_key: str | None,
    headers: Mapping[str, str] | None = None,
) -> None:
    """Save the `SETTINGS` of an edited model. None keeps a secret, and an empty one removes it."""
    stored = LanguageModel.objects.select_for_update().get(pk=model.pk)
    changed = [name for name in SETTINGS if getattr(model, name) != getattr(stored, name)]
    is_moved = bool(ADDRESS.intersection(changed))
    if api_key is not None:
        model.sealed_api_key = _seal_api_key(api_key)
        changed.append("sealed_api_key")
    elif stored.sealed_api_key and is_moved:
        raise Refused(
            "The stored key is sent only to the provider and URL that it was entered for. "
            "Enter a key again, or remove it."
        )
    if headers is not None:
        model.sealed_headers = seal_headers(headers)
        changed.append("sealed_headers")
    elif stored.sealed_headers and is_moved:
        raise Refused(
            "The stored headers are sent only to the provider and URL that they were entered for. "
            "Enter them again, or remove them."
        )
    if changed:
        model.save(update_fields=changed)
        audit(actor, "changed", model, fields=[name.removeprefix("sealed_") for name in changed])


@transaction.atomic
def make_default_model(actor: Actor, model: LanguageModel) -> None:
    models = LanguageModel.objects.filter(organization=model.organization_id)
    defaults = [each for each in models.select_for_update() if each.is_default]
    if defaults != [model]:
        models.update(is_default=False)
        models.filter(pk=model.pk).update(is_default=True)
        audit(actor, "made_default", model)


def check_language_model(actor: Actor, model: LanguageModel) -> str:
    """Returns the model's reply, or raises `ModelError`. Call it outside a transaction."""
    # The providers' libraries take seconds to import.
    from agents.llm.turn import check_model

    try:
        reply = wait_for(check_model(model.settings()))
    except ModelError:
        audit(actor, "tested", model, worked=False)
        raise
    audit(actor, "tested", model, worked=True)
    return reply


@transaction.atomic
def delete_language_model(actor: Actor, model: LanguageModel) -> None:
    audit(actor, "deleted", model)
    model.delete()


def seal_headers(headers: Mapping[str, str]) -> str:
    """The headers, encrypted. Raises `Refused` without quoting them: a name may be a secret."""
    for name, value in headers.items():
        if not (_HEADER_NAME.fullmatch(name) and value and value.isascii() and value.isprintable()):
            raise Refused("A header needs a name of letters, digits and “-”, and a value in ASCII.")
        if name.lower() in _TRANSPORT_HEADERS:
            raise Refused(f"Pinkfish sets the header {name.lower()} itself.")
    if sum(len(name) + len(value) for name, value in headers.items()) > MAX_HEADER_CHARACTERS:
        raise Refused(f"The headers may have at most {MAX_HEADER_CHARACTERS:,} characters.")
    return seal(json.dumps(dict(headers))) if headers else ""


def _seal_api_key(api_key: str) -> str:
    return seal(clean_api_key(api_key)) if api_key else ""
