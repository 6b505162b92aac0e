"""Slugs: the names by which files, routes and tools refer to things."""

from itertools import count
from typing import Any

from django.core.validators import RegexValidator
from django.db import models
from django.utils.text import slugify

MAX_SLUG_LENGTH = 60

validate_slug = RegexValidator(
    r"\A[a-z0-9][a-z0-9-]*\Z", "Use lower-case letters, digits and “-”, and do not start with “-”."
)


class SlugField(models.CharField):
    default_validators = [validate_slug]

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        kwargs.update(max_length=MAX_SLUG_LENGTH)
        super().__init__(*args, **kwargs)


def unique_slug(name: str, siblings: models.QuerySet[Any], reserved: frozenset[str]) -> str:
    """A slug made from `name` that is neither reserved nor used by one of `siblings`."""
    stem = slugify(name.replace("_", " "))[: MAX_SLUG_LENGTH - 6].strip("-") or "untitled"
    taken = reserved | set(siblings.filter(slug__startswith=stem).values_list("slug", flat=True))
    candidates = (stem if number == 1 else f"{stem}-{number}" for number in count(1))
    return next(slug for slug in candidates if slug not in taken)
