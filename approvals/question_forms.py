"""The form that answers a question."""

from collections.abc import Mapping
from typing import Any

from django import forms

from approvals.models import Pause
from core.schemas.fields import Prose
from core.schemas.forms import SchemaForm

MAX_ANSWER_LENGTH = 100_000


class _Answer(Prose):
    def parse(self, typed: str) -> str:
        if len(text := super().parse(typed)) > MAX_ANSWER_LENGTH:
            raise forms.ValidationError(f"Use at most {MAX_ANSWER_LENGTH:,} characters.")
        return text


class QuestionForm(SchemaForm):
    """A dropdown of the question's options, the form of its schema, or else a box for text."""

    def __init__(self, pause: Pause, data: Mapping[str, Any] | None = None) -> None:
        options, schema = pause.details.get("options"), pause.details.get("form")
        self.has_one_answer = bool(options) or not isinstance(schema, dict)
        if self.has_one_answer:
            suggested = pause.details.get("suggested")
            asked = {"enum": options, "default": suggested} if options else {"type": "string"}
            schema = {"properties": {"answer": asked}, "required": ["answer"]}
        super().__init__(schema, data, auto_id=f"pause-{pause.pk}-%s")
        if options:
            self.fields["answer"].label = "Choose an option"
        elif self.has_one_answer:
            self.fields["answer"] = _Answer(label="Your answer", widget=forms.Textarea({"rows": 2}))

    @property
    def answer(self) -> Any:
        return self.values["answer"] if self.has_one_answer else self.values
