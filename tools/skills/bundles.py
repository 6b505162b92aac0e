"""A skill as a file (agentskills.io): SKILL.md alone, or its whole folder as a zip."""

import io
import json
import re
import zipfile
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Any

import yaml

from core.db.fields import storable
from core.errors import Refused
from tools.files.archives import list_members, read_member, refusing_damaged_zip
from tools.files.encodings import decode_text
from tools.skills.models import MAX_PATH_LENGTH, Skill

MAX_BUNDLE_BYTES = 10_000_000  # packed or unpacked
MAX_FILES = 200


@dataclass(frozen=True)
class Bundle:
    fields: dict[str, Any]
    files: dict[str, bytes]


def read_bundle(content: bytes) -> Bundle:
    """Read a SKILL.md or a zip of a skill's folder. Raises `Refused`."""
    if len(content) > MAX_BUNDLE_BYTES:
        raise Refused(f"A skill may have at most {MAX_BUNDLE_BYTES // 1_000_000} MB.")
    if not content.startswith(b"PK"):
        return Bundle(read_skill_md(content), {})
    files = _unzip(content)
    main = _main_file(list(files))
    fields = read_skill_md(files.pop(main))
    beside = {
        str(path.relative_to(main.parent)): data
        for path, data in files.items()
        if main.parent in path.parents
    }
    if len(beside) > MAX_FILES:
        raise Refused(f"A skill may have at most {MAX_FILES} files.")
    return Bundle(fields, beside)


def write_bundle(skill: Skill) -> tuple[str, bytes]:
    """The file's name and content. It is a zip only if the skill has other files."""
    files = {each.path: bytes(each.content) for each in skill.files.all()}
    main = write_skill_md(skill).encode()
    if not files:
        return FILE_NAME, main
    folder, packed = format_name(skill.slug), io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
        for path, content in {FILE_NAME: main, **files}.items():
            archive.writestr(f"{folder}/{path}", content)
    return f"{folder}.zip", packed.getvalue()


def _unzip(content: bytes) -> dict[PurePosixPath, bytes]:
    with refusing_damaged_zip(), zipfile.ZipFile(io.BytesIO(content)) as archive:
        if sum(part.file_size for part in archive.infolist()) > MAX_BUNDLE_BYTES:
            raise Refused(f"The zip unpacks to more than {MAX_BUNDLE_BYTES // 1_000_000} MB.")
        return {
            _safe_path(name): read_member(archive, each) for name, each in list_members(archive)
        }


def _safe_path(name: str) -> PurePosixPath:
    path = PurePosixPath(name)
    if path.is_absolute() or ".." in path.parts or len(name) > MAX_PATH_LENGTH:
        raise Refused(f"“{name[:100]}” leads out of the zip's folder, or is too long a name.")
    return path


def _main_file(paths: list[PurePosixPath]) -> PurePosixPath:
    found = [path for path in paths if path.name.lower() == FILE_NAME.lower()]
    if not found:
        raise Refused(f"The zip has no {FILE_NAME}.")
    depth = min(len(path.parts) for path in found)
    outermost = [path for path in found if len(path.parts) == depth]
    if len(outermost) > 1:
        raise Refused(f"The zip holds {len(outermost)} skills. Zip one skill's folder at a time.")
    return outermost[0]


FILE_NAME = "SKILL.md"
MAX_FILE_BYTES = 1_000_000
MAX_FRONT_MATTER_LENGTH = 20_000
MAX_FRONT_MATTER_DEPTH = 10
# The format leaves `metadata` to its users, as text by key.
TITLE, TOOLS, CONTEXT = "pinkfish-title", "pinkfish-tools", "pinkfish-context"

_RULE = re.compile(r"^-{3,}[ \t]*$", re.MULTILINE)
_FENCE = re.compile(r"\A(`{3,})[^`\n]*\n")
# YAML refuses ": " in text without quotes, and silently drops whatever follows " #".
_UNQUOTED_PROSE = re.compile(
    r"^(description|compatibility) *:[ \t]*([^\s\"'|>].*(?:\n[ \t]+\S.*)*)",
    re.IGNORECASE | re.MULTILINE,
)


def read_skill_md(content: bytes) -> dict[str, Any]:
    """The fields of a `Skill`. Raises `Refused`."""
    if len(content) > MAX_FILE_BYTES:
        raise Refused(f"{FILE_NAME} may have at most {MAX_FILE_BYTES:,} bytes.")
    front_matter, body = _split(decode_text(FILE_NAME, content))
    fields = {key.strip().lower(): value for key, value in _parse(front_matter).items()}
    name, description = (_required(fields, key) for key in ("name", "description"))
    metadata = fields.pop("metadata", None) or {}
    if not isinstance(metadata, dict):
        raise Refused(f"In {FILE_NAME}, metadata must be keys and values.")
    title, tools, contexts = (_text(metadata.pop(key, "")) for key in (TITLE, TOOLS, CONTEXT))
    if not set(contexts.split()) <= set(Skill.Context.values):
        raise Refused(f"{CONTEXT} may hold {' and '.join(Skill.Context.values)}.")
    return {
        "slug": format_name(name),
        "name": title or name,
        "description": description,
        "instructions": storable(body),
        "tools": tools.split(),
        "contexts": contexts.split(),
        "other_fields": fields | ({"metadata": metadata} if metadata else {}),
    }


def write_skill_md(skill: Skill) -> str:
    name = format_name(skill.slug)
    ours = {
        TITLE: skill.name if skill.name != name else "",
        TOOLS: " ".join(skill.tools),
        CONTEXT: " ".join(skill.contexts),
    }
    fields = {"name": name, "description": skill.summary, **skill.other_fields}
    if metadata := fields.get("metadata", {}) | {key: text for key, text in ours.items() if text}:
        fields["metadata"] = metadata
    front_matter = yaml.safe_dump(fields, sort_keys=False, allow_unicode=True, width=10_000)
    return f"---\n{front_matter}---\n\n{skill.instructions}\n"


def format_name(name: str) -> str:
    return "-".join(re.findall("[a-z0-9]+", name.lower()))


def _split(text: str) -> tuple[str, str]:
    text = re.sub(r"\r\n?", "\n", text).lstrip("\ufeff").strip()
    # Copied from a chat, the whole file stands in a code block.
    if fence := _FENCE.match(text):
        text = text[fence.end() :].removesuffix(fence[1]).strip()
    parts = _RULE.split(text, maxsplit=2)
    if len(parts) < 3 or parts[0]:
        raise Refused(
            f"{FILE_NAME} must begin with its name and description, between two lines of “---”."
        )
    if len(parts[1]) > MAX_FRONT_MATTER_LENGTH:
        raise Refused(f"The front matter may have at most {MAX_FRONT_MATTER_LENGTH:,} characters.")
    return parts[1], parts[2].lstrip("\n").rstrip()


def _parse(front_matter: str) -> dict[str, Any]:
    source = _UNQUOTED_PROSE.sub(_quoted, front_matter.replace("\xa0", " ").expandtabs(2))
    try:
        _check_shape(source)
        # This loader makes only text, lists and mappings, so that version 1.10 stays 1.10.
        fields = yaml.load(source, yaml.BaseLoader)  # noqa: S506
    except yaml.MarkedYAMLError as error:
        line = f", near line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise Refused(f"The front matter is not valid YAML{line}: {error.problem}.") from None
    except yaml.YAMLError:
        raise Refused("The front matter holds a character that YAML does not allow.") from None
    return fields if isinstance(fields, dict) else {}


def _quoted(match: re.Match[str]) -> str:
    lines = match[2].split("\n")
    text = json.dumps(" ".join(line.strip() for line in lines), ensure_ascii=False)
    # With as many lines as before, so that an error names the right one.
    return f"{match[1]}: {text}" + "\n" * (len(lines) - 1)


def _check_shape(source: str) -> None:
    depth = 0
    for event in yaml.parse(source, yaml.BaseLoader):
        depth += isinstance(event, yaml.CollectionStartEvent)
        depth -= isinstance(event, yaml.CollectionEndEvent)
        if isinstance(event, yaml.AliasEvent) or depth > MAX_FRONT_MATTER_DEPTH:
            raise Refused(
                f"The front matter may use no alias, and nest {MAX_FRONT_MATTER_DEPTH} deep."
            )


def _required(fields: dict[str, Any], key: str) -> str:
    if text := _text(fields.pop(key, "")):
        return text
    raise Refused(f"{FILE_NAME} needs a {key} in its front matter, as “{key}: …”.")


def _text(value: Any) -> str:
    return storable(" ".join(value.split())) if isinstance(value, str) else ""
