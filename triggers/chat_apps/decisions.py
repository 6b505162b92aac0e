"""Deciding a pause from the chat: who may, and what a click or a typed answer means."""

from accounts.audit import Actor
from accounts.models import Member
from approvals.cards import QuestionForm
from approvals.models import Pause
from approvals.pauses import PauseAlreadySettled, allow_for_chat, answer, approve, reject
from core.errors import Refused
from tools.calls.connection_card import choose_connection
from triggers.chat_apps.adapter import Click
from triggers.chat_apps.cards import (
    ALLOW_FOR_CHAT,
    APPROVE,
    CHOICE,
    CONTINUE,
    REASON,
    REJECT,
    Values,
    accepts_clicks,
    build_form_data,
    chosen_options,
    pause_url,
)
from triggers.chat_apps.models import Bot, ChatThread, Post
from triggers.chat_apps.people import Speaker


def trusts_clicks_of(bot: Bot, member: Member) -> bool:
    """A dedicated bot trusts only its owner, who could forge anyone else's click."""
    return bot.trigger is None or bot.trigger.owner_id == member.pk


def require_trusted_click(post: Post, click: Click) -> None:
    if not accepts_clicks(post, is_verified=click.is_verified):
        if post.pause is None:
            raise Refused("Reply with the agent’s name and a colon.")
        raise Refused(f"Decide this in Pinkfish: {pause_url(post.pause)}")


def decide_pause(post: Post, speaker: Speaker, click: Click) -> None:
    """Settle the post's pause as clicked. Raises `Refused` if the speaker may not."""
    pause = post.pause
    assert pause
    actor = _deciding_actor(post, speaker)
    if actor is None and speaker.link_url:
        raise Refused(f"If this is yours to decide, first link your account: {speaker.link_url}")
    if actor is None:
        is_decider = speaker.member in pause.deciders()
        raise Refused("Decide this in Pinkfish." if is_decider else "This is not yours to decide.")
    if not pause.is_pending:
        raise PauseAlreadySettled(pause)
    reason = str(click.values.get(REASON, "")).strip()
    if click.action == APPROVE:
        approve(actor, pause, reason)
    elif click.action == ALLOW_FOR_CHAT:
        allow_for_chat(actor, pause, reason)
    elif click.action == REJECT:
        reject(actor, pause, reason)
    elif click.action == CONTINUE and pause.kind == Pause.Kind.QUESTION:
        answer(actor, pause, _form_answer(pause, click.values))
    elif click.action == CONTINUE and pause.kind == Pause.Kind.CONNECTION:
        picked = chosen_options(pause.details["choices"], click.values.get(CHOICE))
        if not picked:
            raise Refused("Choose a connection first.")
        choose_connection(pause.member, pause, picked[0]["id"])


def answer_by_typing(thread: ChatThread, speaker: Speaker, text: str) -> bool:
    """Whether `text` was the answer to the one question that this person is being asked."""
    questions = Pause.objects.pending().filter(kind=Pause.Kind.QUESTION)
    asked = thread.posts.filter(state=Post.State.OPEN, asker=speaker.id, pause__in=questions)
    if len(asked) != 1 or (actor := _deciding_actor(asked[0], speaker)) is None:
        return False
    pause = asked[0].pause
    assert pause
    if options := pause.details.get("options"):
        fitting = [each for each in options if each.strip().casefold() == text.casefold()]
    else:
        fitting = [] if pause.details.get("form") else [text]
    if len(fitting) == 1:
        answer(actor, pause, fitting[0])
    return len(fitting) == 1


def _deciding_actor(post: Post, speaker: Speaker) -> Actor | None:
    """In whose name the speaker may decide, if at all."""
    pause, bot, member = post.pause, post.thread.bot, speaker.member
    assert pause
    decidable = member and Pause.objects.for_decider(member).filter(pk=pause.pk).exists()
    if member and decidable and trusts_clicks_of(bot, member):
        return member
    is_own_question = pause.kind == Pause.Kind.QUESTION and post.asker == speaker.id
    is_public = pause.kind == Pause.Kind.APPROVAL and pause.is_open_to_its_thread
    return f"{speaker.label} (in {bot.app.label})" if is_own_question or is_public else None


def _form_answer(pause: Pause, values: Values) -> object:
    form = QuestionForm(pause, build_form_data(QuestionForm(pause), values))
    if form.is_valid():
        return form.answer
    faults = [f"{each.label}: {error}" for each in form for error in each.errors]
    raise Refused(" ".join([*faults, *map(str, form.non_field_errors())]))
