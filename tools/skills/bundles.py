"""A skill as a file: SKILL.md alone, or its whole folder as a zip."""

import io
import zipfile
import zlib
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Any

from core.errors import Refused
from tools.files.office import decompress_archive
from tools.skills.models import MAX_PATH_LENGTH, Skill
from tools.skills.skill_md import FILE_NAME, format_name, read_skill_md, write_skill_md

MAX_BUNDLE_BYTES = 10_000_000  # packed or unpacked
MAX_FILES = 200

_LEFT_BY_SYSTEMS = {"__macosx", ".ds_store", "thumbs.db", "desktop.ini", ".git", "__pycache__"}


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
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            if sum(part.file_size for part in archive.infolist()) > MAX_BUNDLE_BYTES:
                raise Refused(f"The zip unpacks to more than {MAX_BUNDLE_BYTES // 1_000_000} MB.")
        with zipfile.ZipFile(decompress_archive(content)) as archive:
            return {
                path: archive.read(name)
                for name in archive.namelist()
                if (path := _safe_path(name))
            }
    except (zipfile.BadZipFile, zlib.error, RuntimeError, ValueError, EOFError):
        raise Refused("The zip is damaged, or protected by a password.") from None


def _safe_path(name: str) -> PurePosixPath | None:
    """None for a folder, and for what a system adds when it zips one."""
    name = name.replace("\\", "/")
    path = PurePosixPath(name)
    if name.endswith("/") or _LEFT_BY_SYSTEMS.intersection(part.lower() for part in path.parts):
        return None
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
