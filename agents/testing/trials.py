"""Running a version of an agent on samples, as ordinary runs of one conversation."""

from django.db import transaction

from accounts.models import Member
from agents.conversations import send_message, start_conversation
from agents.loop.turns import FIXED_MODEL_DELETED, language_model_of
from agents.models import AgentVersion, Trial
from agents.testing.cases import Attachment, Script, storable_text
from core.errors import Refused
from core.web.uploads import File
from runs.models import Run, Surface
from tools.artifacts import saving_files
from tools.files.formats import Format, format_of

NO_MODEL = "Tests need a language model, since the built-in router does not read instructions."


@transaction.atomic
def start_trial(
    member: Member, version: AgentVersion, script: Script, fingerprint: str = ""
) -> list[Run]:
    """Queue a run for each message, as `member`, who must manage the agent. Raises `Refused`."""
    if language_model_of(version, member) is None:
        raise Refused(FIXED_MODEL_DELETED if version.model_id else NO_MODEL)
    conversation = start_conversation(member, version.agent, Surface.TEST)
    Trial.objects.create(
        conversation=conversation, script=script.to_json(), fingerprint=fingerprint
    )
    runs = []
    for number, text in enumerate(script.messages, 1):
        files = [_as_file(each) for each in script.files_with(number)]
        with saving_files(member, conversation.scope, files) as attachments:
            runs.append(send_message(conversation, text, attachments, version, attended=False))
    return runs


def is_text_format(name: str, media_type: str = "") -> bool:
    binary = (Format.PDF, Format.WORD, Format.SLIDES, Format.WORKBOOK, Format.PICTURE)
    return format_of(name, media_type) not in binary


def _as_file(attachment: Attachment) -> File:
    name = attachment.name + ("" if is_text_format(attachment.name) else ".txt")
    return File(name, storable_text(attachment.text).encode(), "")
