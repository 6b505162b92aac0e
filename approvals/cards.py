"""A pause as a card, with the form that answers a question. A socket can send it too."""

from collections.abc import Mapping
from typing import Any

from django import forms
from django.template.loader import render_to_string
from django.utils.safestring import SafeString

from accounts.models import Member
from approvals.models import Pause
from approvals.pauses import MAX_REASON_LENGTH
from approvals.public_links import public_link
from core.schemas.fields import TextAreaField
from core.schemas.forms import SchemaForm

MAX_ANSWER_LENGTH = 100_000


class _Answer(TextAreaField):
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


def render_card(pause: Pause, viewer: Member, form: QuestionForm | None = None) -> SafeString:
    """The caller has checked that `viewer` may see `pause`. `form` is one that failed."""
    if not pause.is_pending:
        may_ask_again = pause.allows_chat and pause.member_id == viewer.pk
        context = {"pause": pause, "may_ask_again": may_ask_again}
        return render_to_string("approvals/cards/settled.html", context)
    deciders = pause.deciders()
    may_decide = viewer in deciders
    if form is None and may_decide and pause.kind == Pause.Kind.QUESTION:
        form = QuestionForm(pause)
    return render_to_string(
        "approvals/cards/pending.html",
        {
            "pause": pause,
            "viewer": viewer,
            "deciders": deciders,
            "may_decide": may_decide,
            "form": form,
            # With the link, the person who asked could stand in for the named approvers.
            "public_link": public_link(pause) if may_decide else None,
            "max_reason_length": MAX_REASON_LENGTH,
        },
    )
