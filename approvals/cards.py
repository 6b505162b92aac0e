"""A pause as a card. It needs no request, so that a socket can send it."""

from django.template.loader import render_to_string
from django.utils.safestring import SafeString

from accounts.models import Member
from approvals.models import Pause
from approvals.pauses import MAX_REASON_LENGTH
from approvals.public_links import public_link
from approvals.question_forms import QuestionForm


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
