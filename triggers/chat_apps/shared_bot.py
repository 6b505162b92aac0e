"""The shared bot: whom a thread runs as, and which agent it talks to."""

from collections.abc import Sequence

from django.conf import settings
from django.db.models import Q, QuerySet

from accounts.models import Member
from agents.conversations import (
    MAX_MESSAGE_LENGTH,
    MAX_QUEUED_MESSAGES,
    send_message,
    start_conversation,
    stop_conversation,
)
from agents.coworker import coworker_of, store_coworker
from agents.models import Agent
from agents.models.agent import COWORKER_SLUG
from core.errors import Refused
from core.web.uploads import File
from tools.artifacts import save_upload
from triggers.chat_apps import commands
from triggers.chat_apps.adapter import Click, Message
from triggers.chat_apps.attachments import add_missing_files_note
from triggers.chat_apps.cards import CHOICE, chosen_options
from triggers.chat_apps.decisions import answer_by_typing
from triggers.chat_apps.models import ChatThread, Post
from triggers.chat_apps.people import Speaker
from triggers.chat_apps.posts import queue_card, queue_text
from triggers.chat_apps.repliers import SenderNotAllowed, forget_repliers
from triggers.firing.inputs import without_forwarded

MAX_AGENTS_LISTED = 100
MAX_NAME_LENGTH = 100
# An agent lends a few tools. Coworker would lend all of its member's.
ONLY_THE_STARTER = (
    "Coworker answers only the person who started this thread. Start one of your own."
)


def handle_message(
    thread: ChatThread, speaker: Speaker, message: Message, files: list[File]
) -> None:
    if thread.is_direct or thread.run_as is None:
        if speaker.link_url:
            return _offer_link(thread, speaker)
        _bind_to_speaker(thread, speaker)
    elif not speaker.is_insider:
        raise SenderNotAllowed("This thread uses a member’s accounts, so it is closed to you.")
    command = commands.normalize_command(message.text)
    is_initiator = speaker.member == thread.run_as
    if thread.agent and thread.agent.is_coworker and not is_initiator:
        raise SenderNotAllowed(ONLY_THE_STARTER)
    if command == commands.STOP:
        commands.stop_runs(thread.conversation)
    elif command in (commands.NEW_CHAT, commands.SWITCH_AGENT):
        if not is_initiator:
            raise Refused("Only the person who started this thread can do that.")
        _start_over(thread, command)
    elif files or not (message.text and answer_by_typing(thread, speaker, message.text)):
        text = _select_agent(thread, message.text, may_choose=is_initiator)
        _send_or_hold(thread, speaker, text, files)


def choose_agent(post: Post, speaker: Speaker, click: Click) -> None:
    thread = post.thread
    if speaker.member is None or speaker.member != thread.run_as:
        raise Refused("This is not yours to decide.")
    if post.text:
        raise Refused("This list is no longer open.")
    ids = [each["id"] for each in chosen_options(post.agents, click.values.get(CHOICE))]
    agent = _runnable_agents(speaker.member).filter(pk__in=ids).first()
    if agent is None:
        raise Refused("That agent is no longer available to you." if ids else "Choose one first.")
    _set_agent(thread, agent)
    _send_held(thread)


def unbind(thread: ChatThread) -> None:
    """Drop the thread's run-as member and agent, so that the next speaker starts it afresh."""
    thread.run_as, thread.initiator, thread.held = None, "", []
    thread.save(update_fields=["run_as", "initiator", "held"])
    forget_repliers(thread)
    _set_agent(thread, None)


def _start_over(thread: ChatThread, command: str) -> None:
    if command == commands.NEW_CHAT:
        forget_repliers(thread)
    _set_agent(thread, thread.agent if command == commands.NEW_CHAT else None)
    if thread.agent:
        queue_text(thread, commands.STARTED_OVER)
    else:
        _ask_for_agent(thread)


def _offer_link(thread: ChatThread, speaker: Speaker) -> None:
    queue_text(
        thread,
        f"{thread.bot.app.label} does not confirm your email address, so I did nothing. "
        f"[Sign in to Pinkfish to link your account]({speaker.link_url}), then write again. "
        "No account yet? Ask an admin there to invite the address of your profile.",
    )


def _bind_to_speaker(thread: ChatThread, speaker: Speaker) -> None:
    if speaker.member is None:
        raise SenderNotAllowed(
            f"I cannot match you to a member of {thread.bot.organization.name} in Pinkfish, so I "
            "did nothing. Ask an admin there to invite the confirmed email address of your "
            f"{thread.bot.app.label} profile, then sign in at {settings.PINKFISH_URL}"
        )
    if speaker.member != thread.run_as:
        thread.run_as, thread.initiator = speaker.member, speaker.id
        thread.owes_notice, thread.held = not thread.is_direct, []
        thread.save(update_fields=["run_as", "initiator", "owes_notice", "held"])
        forget_repliers(thread)
        _set_agent(thread, None)


def _select_agent(thread: ChatThread, text: str, *, may_choose: bool) -> str:
    """Switch to the agent that `text` names, or to the only one, or with none to Coworker.

    Returns `text` without a name.
    """
    assert thread.run_as
    agents = _runnable_agents(thread.run_as)
    name, colon, rest = text.partition(":")
    named = _find_agent_by_name(agents, name) if colon and may_choose else None
    if named:
        text = rest.strip()
        if named != thread.agent:
            _set_agent(thread, named)
    elif not (thread.agent and agents.contains(thread.agent)):
        if thread.agent:
            # Another agent never takes over unasked.
            _set_agent(thread, None)
        elif len(few := agents.exclude(slug=COWORKER_SLUG)[:2]) == 1:
            _set_agent(thread, few[0])
        elif may_choose and not few:
            _set_agent(thread, agents.first())
    return text


def _send_or_hold(thread: ChatThread, speaker: Speaker, text: str, files: list[File]) -> None:
    if len(thread.held) >= MAX_QUEUED_MESSAGES:
        raise Refused("Too many messages are waiting. Choose an agent first.")
    if not thread.agent:
        # Only text is held.
        text = add_missing_files_note(thread.bot, text, [each.name for each in files])
    if len(text) > MAX_MESSAGE_LENGTH:
        # Held, it would be refused with every message behind it.
        raise Refused(f"A message may have at most {MAX_MESSAGE_LENGTH:,} characters.")
    if text or files:
        member_id = speaker.member and str(speaker.member.pk)
        thread.held.append([text, speaker.id, speaker.label, member_id])
    if thread.agent:
        _send_held(thread, files)
    else:
        thread.save(update_fields=["held"])
        _ask_for_agent(thread)


def _send_held(thread: ChatThread, files: Sequence[File] = ()) -> None:
    """`files` are those of the last message."""
    assert thread.run_as and thread.agent
    if thread.agent.is_coworker:
        thread.held = [each for each in thread.held if each[3] == str(thread.run_as.pk)]
        thread.save(update_fields=["held"])
    if not thread.held:
        return queue_text(thread, commands.WHAT_TO_WRITE)
    if thread.conversation is None:
        # What the agent remembers from its member's private chats stays out of channels.
        participant = "" if thread.is_direct else f"{thread.bot.app_name}:{thread.pk}"
        surface = thread.bot.app_name
        thread.conversation = start_conversation(thread.run_as, thread.agent, surface, participant)
    scope = thread.conversation.scope
    saved = [save_upload(thread.run_as, scope, each) for each in files]
    for number, (text, asker, label, member_id) in enumerate(thread.held, 1):
        attached = saved if number == len(thread.held) else []
        own = without_forwarded(text) if member_id == str(thread.run_as.pk) else []
        run = send_message(thread.conversation, text, attached, started_by=label, trusted_input=own)
        thread.replies.create(run=run, asker=asker, asker_member_id=member_id)
    thread.held = []
    thread.save(update_fields=["conversation", "held"])


def _set_agent(thread: ChatThread, agent: Agent | None) -> None:
    """Begin a new conversation with the next message."""
    if thread.conversation:
        stop_conversation(thread.conversation)
    if thread.agent and thread.agent.is_coworker and agent != thread.agent:
        thread.owes_notice = not thread.is_direct  # its notice said that nobody else is answered
    thread.agent, thread.conversation = agent, None
    thread.save(update_fields=["agent", "conversation", "owes_notice"])
    _open_agent_lists(thread).update(text=f"You chose {agent.name}." if agent else "Cancelled.")


def _ask_for_agent(thread: ChatThread) -> None:
    assert thread.run_as
    agents = _runnable_agents(thread.run_as).alias(is_built=Q(owner__isnull=False))
    agents = agents.order_by("is_built", "name")[:MAX_AGENTS_LISTED]
    if not agents:
        raise Refused("There is no agent that you may run. Ask a builder to share one with you.")
    _open_agent_lists(thread).update(text="A newer list follows.")
    listed = [{"id": str(each.pk), "name": each.name} for each in agents]
    # The names of someone's agents are not for the whole channel.
    recipient = None if thread.is_direct else thread.run_as
    queue_card(thread, Post.Kind.AGENTS, agents=listed, recipient=recipient)


def _open_agent_lists(thread: ChatThread) -> QuerySet[Post]:
    return thread.posts.filter(kind=Post.Kind.AGENTS, text="")


def _runnable_agents(member: Member) -> QuerySet[Agent]:
    if coworker_of(member.organization_id)._state.adding:
        store_coworker(member.organization_id)
    return Agent.with_coworker.to_talk_to(member).filter(enabled=True).exclude(published=None)


def _find_agent_by_name(agents: QuerySet[Agent], name: str) -> Agent | None:
    if len(name) > MAX_NAME_LENGTH:
        return None
    name = " ".join(name.casefold().split())
    listed = list(agents.only("slug", "name"))
    found = [each for each in listed if each.slug == name] or [
        each for each in listed if each.name.casefold() == name
    ]
    return agents.get(pk=found[0].pk) if len(found) == 1 else None
