"""Pictures and scans in a history: shown to a model that can see, else read by OCR, else named."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from agents.llm.context_window import PICTURE_BYTES, prompt_bytes
from agents.llm.messages import Message, Picture, Reply, is_request
from agents.models import LanguageModel
from runs.models import Event
from runs.supervisor import RunSupervisor
from tools.artifacts import find_artifacts
from tools.calls.context import CallContext
from tools.files.content import UnreadableFile
from tools.files.formats import Format, format_of
from tools.files.reading import Check, has_ocr, page_images, read_stored_file
from tools.files.tables import is_table
from tools.models import Artifact

# Past this, some providers ask for smaller pictures, and a request outgrows their size limits.
MAX_PICTURES = 20
MAX_QUOTED_CHARACTERS = 20_000

NO_WAY_TO_READ = (
    "“{name}” is a picture or has scanned pages, which this agent cannot read: {cause}, and OCR "
    "is not installed. Send it as text, or ask an admin for a model that can see."
)
LOOK_AGAIN = "To look at one, call artifacts_read_artifact with page_image."
BLIND = "its model cannot see"
NO_MODEL = "it has no model"


def has_files(history: Sequence[Message]) -> bool:
    return any(not isinstance(each, Reply) and each.files for each in history)


def pictures_allowed(model: LanguageModel) -> int:
    """How many pictures one request may hold. They get at most half of the context."""
    if not model.can_see:
        return 0
    return min(MAX_PICTURES, prompt_bytes(model.settings().context_size) // 2 // PICTURE_BYTES)


def why_blind(model: LanguageModel | None) -> str:
    """Why an agent with this model can read no picture. Empty if it can."""
    if has_ocr() or (model and model.can_see):
        return ""
    return BLIND if model else NO_MODEL


def foresee_warnings(model: LanguageModel | None, files: Iterable[Artifact]) -> list[str]:
    """What a run will say of the attachments that nothing here can read."""
    warnings = []
    for file in files if (cause := why_blind(model)) else ():
        try:
            if _scanned_pages(file):
                warnings.append(NO_WAY_TO_READ.format(name=file.name, cause=cause))
        except UnreadableFile as reason:
            warnings.append(str(reason))
    return list(dict.fromkeys(warnings))


def show_files(
    context: CallContext, history: Sequence[Message], allowed: int, cause: str = BLIND
) -> list[Message]:
    """The history with its latest `allowed` pictures or, with none allowed, with what OCR reads.

    The person is warned of a new attachment that is not read whole. `cause` says why no picture
    is allowed. This is slow work, for a thread.
    """
    ids = (pk for each in history if not isinstance(each, Reply) for pk in each.files)
    artifacts = find_artifacts(context.member, context.scope, ids)
    shown, room = list(history), allowed or MAX_PICTURES
    for at, message in reversed(list(enumerate(history))):
        if isinstance(message, Reply):
            continue
        for file in (artifacts[pk] for pk in message.files if pk in artifacts):
            pictures: list[Picture] = []
            note = warning = ""
            try:
                if not (pages := _scanned_pages(file, context.supervisor.check)):
                    continue
                if allowed or not room:
                    pictures = _pictures_of(context, file, pages[:room])
                    note, warning = _notes_on_rest(file, pages, len(pictures))
                elif has_ocr():
                    note, warning = _read_by_ocr(context, file)
                else:
                    warning = NO_WAY_TO_READ.format(name=file.name, cause=cause)
                room -= min(room, len(pages))
            except UnreadableFile as reason:
                warning = str(reason)
            if warning and at == len(history) - 1 and is_request(message):
                _warn(context, warning)
            note = note or (warning and f"[{warning} Do not guess what it shows.]")
            text = f"{message.text}\n{note}" if note else message.text
            shown[at] = message = replace(
                message, text=text, pictures=(*message.pictures, *pictures)
            )
    return shown


def with_attached_text(context: CallContext, history: Sequence[Message]) -> list[Message]:
    """The history with the text of its latest request's documents. This is slow work, too.

    A small model that must answer with fields makes them up rather than call a tool to read.
    """
    at = max(at for at, each in enumerate(history) if is_request(each))
    asked: Any = history[at]
    found, texts = find_artifacts(context.member, context.scope, asked.files), []
    for file in (found[pk] for pk in asked.files if pk in found):
        with suppress(UnreadableFile):  # the tool tells the cause
            if not (is_table(file.name) or _scanned_pages(file, context.supervisor.check)):
                content = read_stored_file(file, check=context.supervisor.check)
                texts.append(_quote(file, content.text))
    return [*history[:at], replace(asked, text="\n".join([asked.text, *texts])), *history[at + 1 :]]


def _quote(file: Artifact, whole: str) -> str:
    text = whole[:MAX_QUOTED_CHARACTERS]
    if text != whole:
        text += f"\n[Read on with artifacts_read_artifact, from offset {len(text)}.]"
    return f'[The text of "{file.name}" follows.]\n{text}\n[End of "{file.name}".]'


def require_readable(
    context: CallContext, model: LanguageModel | None, files: Sequence[Artifact]
) -> None:
    """Raise `UnreadableFile` if every file is a scan that nothing here can read.

    Fields that a model gave for them could only be made up.
    """
    cause = why_blind(model)
    if cause and all(_scanned_pages(file, context.supervisor.check) for file in files):
        pages = (page for file in files for page in read_stored_file(file, ocr=False).pages)
        if all(page.is_scan or not page.text for page in pages):
            raise UnreadableFile(NO_WAY_TO_READ.format(name=files[0].name, cause=cause))


def _scanned_pages(file: Artifact, check: Check = None) -> list[int]:
    if format_of(file.name, file.media_type) not in (Format.PICTURE, Format.PDF):
        return []
    return read_stored_file(file, ocr=False, check=check).scanned_pages


def _pictures_of(context: CallContext, file: Artifact, pages: list[int]) -> list[Picture]:
    if not pages:
        return []
    check = context.supervisor.check
    made = page_images(file.name, file.read(), file.media_type, pages, check=check)
    return [
        Picture(f'"{file.name}", page {page}', each.media_type, each.content)
        for page, each in zip(pages, made, strict=True)
    ]


def _notes_on_rest(file: Artifact, pages: list[int], shown: int) -> tuple[str, str]:
    """What the model, and what the person, is told of the pages that there was no room for."""
    if not (rest := pages[shown:]):
        return "", ""
    return (
        f'[{len(rest)} scanned pages of "{file.name}", from page {rest[0]} on, are not shown '
        f"here. {LOOK_AGAIN}]",
        f"The model was shown {shown} of the {len(pages)} scanned pages of “{file.name}”. "
        "It sees the others only if it asks for them.",
    )


def _read_by_ocr(context: CallContext, file: Artifact) -> tuple[str, str]:
    content = read_stored_file(file, check=context.supervisor.check)
    if not any(page.text.strip() for page in content.pages):
        return "", f"OCR found no text in “{file.name}”, and this agent cannot see pictures."
    warning = ""
    if unread := content.unread_pages:
        warning = (
            f"OCR left out the scanned pages of “{file.name}” from page {unread[0].number} on."
        )
    return _quote(file, content.text), warning


def _warn(context: CallContext, text: str) -> None:
    supervisor = RunSupervisor.of(context)
    if text not in supervisor.run.warnings:
        supervisor.emit(Event.Kind.WARNING, text=text)
