"""What a test case holds. Forms, workspace files and the database share this one shape."""

from collections.abc import Sequence
from typing import Annotated, Any, Self

from django.utils.text import Truncator
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    JsonValue,
    ValidationError,
    model_validator,
)

from core.db.fields import storable
from core.errors import Refused
from core.json_values import as_text
from tools.calls.arguments import shape_error
from tools.discovery.provider import DETAILS, DISCOVER

MAX_CASES = 50
MAX_MESSAGES = 10
MAX_FILES = 10
MAX_SAMPLES = 100
MAX_CHECKS = 100  # of each kind
MAX_CHECK_LENGTH = 400
MAX_TEXT_LENGTH = 100_000  # of a message, a file or a sample
MAX_CASE_LENGTH = 400_000


def storable_text(value: Any, indent: int | None = None) -> str:
    return storable(as_text(value, indent))


def comparable(text: str) -> str:
    """`text` without what a reply may vary at will: case, spacing, and Markdown's emphasis."""
    return " ".join(text.replace("*", "").replace("`", "").replace("’", "'").casefold().split())


def _at_most(characters: int) -> AfterValidator:
    def check(value: Any) -> Any:
        if len(storable_text(value)) > characters:
            raise ValueError(f"Use at most {characters:,} characters")
        if fault := shape_error({"value": value}):
            raise ValueError(fault.replace("The arguments", "Its values").rstrip("."))
        return value

    return AfterValidator(check)


def _not_blank(text: str) -> str:
    if not comparable(text):
        raise ValueError("This cannot be empty")
    return storable(text.strip())


def _as_list(written: Any) -> Any:
    if written == "":
        return []
    items = written if isinstance(written, list | tuple) else [written]
    if any(isinstance(each, float) for each in items):
        raise ValueError("Put numbers in quotes, since YAML reads 1.10 as 1.1")
    return items


Word = Annotated[str, _at_most(MAX_CHECK_LENGTH), AfterValidator(_not_blank)]
Checks = Annotated[list[Word], Field(max_length=MAX_CHECKS), BeforeValidator(_as_list)]
Text = Annotated[str, _at_most(MAX_TEXT_LENGTH)]
Value = Annotated[JsonValue, _at_most(MAX_TEXT_LENGTH)]


class _Part(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)


class Sample(_Part):
    """What a tool answers in a test, to a call that has these `arguments`."""

    tool: Word
    arguments: Annotated[dict[str, JsonValue], _at_most(MAX_TEXT_LENGTH)] = {}
    result: Value
    error: bool = False

    def fits(self, arguments: dict[str, Any]) -> bool:
        return all(
            name in arguments
            and comparable(storable_text(arguments[name])) == comparable(storable_text(value))
            for name, value in self.arguments.items()
        )


class Attachment(_Part):
    name: Word
    text: Text
    with_message: int = Field(1, ge=1)


class Script(_Part):
    """What an agent is told in a test, and what its tools answer."""

    message: Text
    follow_ups: list[Text] = Field([], max_length=MAX_MESSAGES - 1)
    files: list[Attachment] = Field([], max_length=MAX_FILES)
    results: dict[Word, Value] = Field({}, max_length=MAX_SAMPLES)
    results_by_call: list[Sample] = Field([], max_length=MAX_SAMPLES)

    @classmethod
    def read(cls, written: Any) -> Self:
        """Raises `Refused` for the first fault."""
        try:
            return cls.model_validate(written)
        except ValidationError as error:
            fault = error.errors()[0]
            place = ".".join(map(str, fault["loc"][:3]))[:100]
            reason = fault["msg"].removeprefix("Value error, ")
            raise Refused(f"{place}: {reason}." if place else f"{reason}.") from None

    def to_json(self) -> dict[str, Any]:
        return self.model_dump(exclude_defaults=True)

    @property
    def messages(self) -> list[str]:
        return [self.message, *self.follow_ups]

    @property
    def samples(self) -> list[Sample]:
        general = (Sample(tool=tool, result=result) for tool, result in self.results.items())
        return [*self.results_by_call, *general]

    def files_with(self, number: int) -> list[Attachment]:
        return [each for each in self.files if each.with_message == number]

    def choose_sample(self, tool: str, calls: Sequence[dict[str, Any]]) -> Sample | None:
        """The sample for the last of `calls`, which are the arguments of the tool's calls so far.

        Of those whose arguments fit, or else of all, each is used once, and then the last again.
        """
        own = [each for each in self.samples if each.tool == tool]
        used: list[int] = []
        for arguments in calls if own else ():
            fitting = [index for index, each in enumerate(own) if each.fits(arguments)]
            exact = [index for index in fitting if own[index].arguments]
            choices = exact or fitting or range(len(own))
            used.append(next((each for each in choices if each not in used), choices[-1]))
        return own[used[-1]] if used else None

    @model_validator(mode="after")
    def check_whole(self) -> Self:
        for number, text in enumerate(self.messages, 1):
            if not (text.strip() or self.files_with(number)):
                raise ValueError(f"Message {number} is empty")
        for file in self.files:
            if file.with_message > len(self.messages):
                raise ValueError(f"“{file.name}” goes with a message that the test does not have")
        if any(each.tool in (DISCOVER, DETAILS) for each in self.samples):
            raise ValueError("Discovery finds the agent’s real tools, so it takes no sample")
        if len(storable_text(self.to_json())) > MAX_CASE_LENGTH:
            raise ValueError(f"A test may have at most {MAX_CASE_LENGTH:,} characters in all")
        return self


class Case(Script):
    """A script, and what must hold once the agent has answered its last message."""

    name: Annotated[str, _at_most(100)] = ""
    calls: Checks = []
    never_calls: Checks = []
    reply_contains: Checks = []

    @property
    def title(self) -> str:
        words = self.name.strip() or " ".join(self.message[:300].split()) or self.files[0].name
        return Truncator(storable(words)).chars(100)

    @property
    def script(self) -> Script:
        return Script.model_construct(**{name: getattr(self, name) for name in Script.model_fields})

    @property
    def named_tools(self) -> list[str]:
        sampled = [*self.results, *(each.tool for each in self.results_by_call)]
        return list(dict.fromkeys([*self.calls, *self.never_calls, *sampled]))

    @model_validator(mode="after")
    def check_checks(self) -> Self:
        if not (self.calls or self.never_calls or self.reply_contains):
            raise ValueError(
                "This test checks nothing. Name a tool that must or must never be called, or "
                "words that the reply must contain"
            )
        if both := [each for each in self.calls if each in self.never_calls]:
            raise ValueError(f"{both[0]} cannot be both called and never called")
        return self
