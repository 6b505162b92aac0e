import os
import re
from abc import abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from decimal import Decimal
from functools import cached_property
from typing import Annotated, Any, Literal, Self, TypeVar

from django.core.exceptions import ValidationError
from django.db import models
from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainSerializer,
    ValidationInfo,
    field_validator,
    model_validator,
)

from accounts.audit import OPERATOR, audit
from accounts.models import Level, Member, Organization, Shareable, Team
from accounts.sharing import Audience, audience_label, share, shares_of, unshare
from agents.costs.budgets import models_that_budgets_refuse, set_budget
from agents.models import Budget
from connections.redaction import HIDDEN, redact_command, secrets_in
from core.errors import Refused
from core.yaml_files import Place, YamlError

M = TypeVar("M", bound=models.Model)

AnyCase = BeforeValidator(lambda value: value.strip().lower() if isinstance(value, str) else value)
Email = Annotated[str, AnyCase]
# YAML has no decimals. A float keeps the 15 digits that an amount may have.
Dollars = Annotated[Decimal, PlainSerializer(lambda x: int(x) if x == int(x) else float(x))]
Shares = dict[Email, Annotated[Literal["run", "manage"], AnyCase]]


@dataclass
class WorkspaceContext:
    """The organization that a file is applied to or exported from, and the place in the file.

    Its look-ups raise `YamlError` at that place, or at the `place` below it that they are given.
    """

    organization: Organization
    # What each server listed, by slug. A server that could not be asked is missing.
    listings: dict[str, list[dict[str, Any]]] = field(default_factory=dict)
    warnings: list[YamlError] = field(default_factory=list)
    # Each budget that the file gives: its subject, its amount and its place.
    new_budgets: list[tuple[models.Model, Any, Place]] = field(default_factory=list)
    place: Place = ()

    @contextmanager
    def at(self, *place: str | int) -> Iterator[None]:
        """Move to a place below this one. Errors inside become `YamlError`s there."""
        outer, self.place = self.place, (*self.place, *place)
        try:
            yield
        except Refused as refusal:
            raise self.error(str(refusal)) from None
        except ValidationError as error:
            fields = error.message_dict if hasattr(error, "error_dict") else {"": error.messages}
            name, messages = next(iter(fields.items()))
            below = [name] if name not in ("", "__all__") else []
            raise self.error(messages[0], *below) from None
        finally:
            self.place = outer

    def restore_secrets(self, written: list[str], stored: list[str], key: str) -> list[str]:
        """`stored` if `written` is its exported form, with `HIDDEN` for secrets; else `written`."""
        if HIDDEN not in secrets_in(written):
            return written
        message = f"Replace {HIDDEN} with the secret that the export left out."
        if not secrets_in(stored) - {HIDDEN}:
            self.warn(message, key)
            return written
        if written != redact_command(stored):
            raise self.error(f"{message} It is kept only while the rest is unchanged.", key)
        return stored

    def error(self, message: str, *place: str | int) -> YamlError:
        return YamlError(message, *self.place, *place)

    def warn(self, message: str, *place: str | int) -> None:
        self.warnings.append(self.error(message, *place))

    def rows(self, model: type[M]) -> models.QuerySet[M]:
        return model._default_manager.filter(organization=self.organization)

    def stored(self, model: type[M], slug: str) -> M | None:
        return self.rows(model).filter(slug=slug).first()

    def slugs_by_id(self, model: type[M]) -> dict[str, str]:
        return {str(pk): slug for pk, slug in self.rows(model).values_list("pk", "slug")}

    @cached_property
    def budgets(self) -> dict[Any, Any]:
        """For an export: each budget's amount, by its subject's id."""
        return {each.pk: each.amount for each in self.rows(Budget)}

    def declare_budget(self, subject: models.Model, amount: Any, key: str) -> None:
        self.new_budgets.append((subject, amount, (*self.place, key)))

    def store_budgets(self) -> None:
        """Call it last: a running turn locks its run and then its budgets, in the order of ids."""
        for subject, amount, place in sorted(self.new_budgets, key=lambda each: each[0].pk):
            with self.at(*place):
                set_budget(OPERATOR, subject, amount)
        for model in models_that_budgets_refuse(self.organization):
            self.warn(
                f"Budgets in dollars refuse the model “{model}”, since its price is unknown. "
                "Give it input_usd and output_usd.",
                "models",
            )

    def find(self, model: type[M], slug: str, *place: str | int) -> M:
        if found := self.stored(model, slug):
            return found
        raise self.error(f"There is no {model._meta.verbose_name} “{slug}”.", *place)

    def find_member(self, email: str, *place: str | int) -> Member:
        if found := self.rows(Member).filter(user__email=email).first():
            return found
        raise self.error(f"{email} is not a member. Add them under members.", *place)

    def read_secret(self, variable: str, *place: str | int) -> str:
        if not re.fullmatch(r"[A-Za-z_]\w{0,99}", variable):
            # Not repeated, since it may be the secret itself.
            message = "Write the name of an environment variable, without “$”, and not its value."
            raise self.error(message, *place)
        if value := os.environ.get(variable, "").strip():
            return value
        raise self.error(f"The environment variable {variable} is not set.", *place)

    def upsert(self, model: type[M], slug: str, /, **fields: Any) -> M:
        """Create or change the object with this slug. Writes only if something differs."""
        stored = self.stored(model, slug)
        row = stored or model(organization=self.organization, slug=slug)
        changed = [name for name, value in fields.items() if getattr(row, name, None) != value]
        if changed or not stored:
            for name, value in fields.items():
                setattr(row, name, value)
            _check_lengths(row, changed)
            unset = [each.name for each in row._meta.fields if each.null and each.is_relation]
            row.full_clean(exclude=[*unset, "group"], validate_constraints=False)
            row.save()
            audit(OPERATOR, "changed" if stored else "created", row, fields=changed)
        return row


def _check_lengths(row: models.Model, names: list[str]) -> None:
    """Django leaves a TextField's max_length to its forms."""
    for each in row._meta.fields:
        most = each.max_length if isinstance(each, models.TextField) else None
        if most and each.name in names and len(getattr(row, each.name)) > most:
            raise ValidationError({each.name: f"Use at most {most:,} characters."})


class Spec(BaseModel):
    """A mapping in the file. An unknown key is an error, and an empty value is left out."""

    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)

    @model_validator(mode="before")
    @classmethod
    def treat_empty_as_left_out(cls, written: Any) -> Any:
        if not isinstance(written, dict):
            return {} if written is None else written
        # An emptied `share:` means nobody, not a server's default of everybody.
        nobody: dict[str, Any] = {"share": {}} if "share" in written else {}
        return nobody | {key: value for key, value in written.items() if value is not None}

    @field_validator("*", mode="before")
    @classmethod
    def refuse_fraction_as_text(cls, value: Any, info: ValidationInfo) -> Any:
        if isinstance(value, float) and cls.model_fields[info.field_name or ""].annotation is str:
            raise ValueError("Put it in quotes, since YAML reads 1.10 as the number 1.1")
        return value


class Entry(Spec):
    """One item of a section. A file's entries are all declared, then all linked, so that they
    can name each other in any order."""

    @property
    @abstractmethod
    def identity(self) -> str:
        """The key that must be unique within its section."""

    @abstractmethod
    def declare(self, context: WorkspaceContext) -> None:
        """Create or update the object, without the references that `link` sets."""

    def link(self, context: WorkspaceContext) -> None:
        """Set its references to other objects, which all exist by now."""

    def check(self, context: WorkspaceContext) -> None:
        """Refuse what shows only once all is linked and the servers' tools are listed."""

    @classmethod
    @abstractmethod
    def export(cls, context: WorkspaceContext) -> Iterator[Self]: ...


class Budgeted(Spec):
    """For an entry whose object can have a budget in dollars."""

    # Left out, it stays as an admin set it. "none" lifts it.
    monthly_budget_usd: Dollars | Literal["none"] | None = None

    @field_validator("monthly_budget_usd", mode="wrap")
    @classmethod
    def explain_budget(cls, value: Any, validate: Callable[[Any], Any]) -> Any:
        try:
            return validate(value)
        except ValueError:
            raise ValueError("Expected US dollars, such as 50 or 12.5, or “none”") from None

    def store_budget(self, context: WorkspaceContext, subject: models.Model) -> None:
        if (amount := self.monthly_budget_usd) is not None:
            limit = None if amount == "none" else amount
            context.declare_budget(subject, limit, "monthly_budget_usd")


class NamedEntry(Entry):
    slug: str = Field(min_length=1)
    name: str = ""

    @property
    def identity(self) -> str:
        return self.slug

    @property
    def display_name(self) -> str:
        return self.name or self.slug


class SharedEntry(NamedEntry):
    share: Shares = {}

    def set_shares(self, context: WorkspaceContext, target: Shareable) -> None:
        wanted = {
            find_audience(context, who, "share", who): Level(level)
            for who, level in self.share.items()
        }
        for present in shares_of(target):
            if present.audience not in wanted:
                unshare(OPERATOR, target, present.audience)
        for audience, level in wanted.items():
            share(OPERATOR, target, audience, level)


class OwnedEntry(SharedEntry):
    description: str = ""
    owner: Email

    def store(self, context: WorkspaceContext, model: type[Shareable], /, **fields: Any) -> None:
        """Create or update it with its name, description, owner, shares and `fields`."""
        owner = context.find_member(self.owner, "owner")
        fields |= {"description": self.description, "name": self.display_name, "owner": owner}
        self.set_shares(context, context.upsert(model, self.slug, **fields))


def export_shared(target: Shareable) -> dict[str, Any]:
    """The slug, name, owner and shares of an object, as a file writes them."""
    return {
        "slug": target.slug,
        "name": target.name,
        "owner": target.owner.email if target.owner else None,
        "share": {audience_label(each.audience): each.level.value for each in shares_of(target)},
    }


def find_audience(context: WorkspaceContext, who: str, *place: str | int) -> Audience:
    if who == "organization":
        return context.organization
    return context.find_member(who, *place) if "@" in who else context.find(Team, who, *place)
