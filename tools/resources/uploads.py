"""Adding many files to a filestore or knowledge base, from the page or the API."""

import zipfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from django.core.files.base import File

from accounts.models import Member
from core.errors import Refused
from tools.artifacts import safe_file_name
from tools.files.archives import list_members, read_member, refusing_damaged_zip
from tools.resources.actions import check_may_write
from tools.resources.files import MAX_FILES, MAX_TOTAL_BYTES, check_size, save_file
from tools.resources.models import Indexing, Kind, Resource, StoredFile


@dataclass
class Upload:
    """What became of each file. One that is refused does not hold up the others."""

    member: Member
    resource: Resource
    encoding: str = ""
    added: list[StoredFile] = field(default_factory=list)
    replaced: list[StoredFile] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)

    def save_all(self, files: Iterable[File]) -> "Upload":
        """A knowledge base takes the files out of a zip. A filestore keeps the zip."""
        check_may_write(self.member, self.resource)
        for file in files:
            name = file.name or ""
            with self._noting_refusal():
                if self.resource.kind == Kind.KNOWLEDGE_BASE and name.lower().endswith(".zip"):
                    self._save_zip(file)
                else:
                    self._save(name, file)
        return self

    @contextmanager
    def _noting_refusal(self, prefix: str = "") -> Iterator[None]:
        try:
            yield
        except Refused as refusal:
            self.problems.append(f"{prefix}{refusal}")

    def _save(self, name: str, content: bytes | File) -> None:
        is_there = self.resource.files.filter(name=safe_file_name(name)).exists()
        stored = save_file(self.member, self.resource, name, content, encoding=self.encoding)
        (self.replaced if is_there else self.added).append(stored)

    def _save_zip(self, file: File) -> None:
        prefix = f"In “{file.name}”: "
        with self._noting_refusal(prefix), refusing_damaged_zip(), _open_zip(file) as archive:
            members = list_members(archive)
            size = sum(each.file_size for _, each in members)
            if not 0 < len(members) <= MAX_FILES or size > MAX_TOTAL_BYTES:
                raise Refused(
                    f"A zip may hold from 1 to {MAX_FILES:,} files, "
                    f"and {MAX_TOTAL_BYTES // 1_000_000:,} MB."
                )
            # Folders stay in the names, or files of one name would replace each other.
            for path, member in members:
                with self._noting_refusal(prefix), refusing_damaged_zip():
                    check_size(path, member.file_size)
                    content = read_member(archive, member)
                    if same := self._find_same(path, content):
                        self.replaced.append(same)
                    else:
                        self._save(path, content)

    def _find_same(self, name: str, content: bytes) -> StoredFile | None:
        """A zip that is sent again is mostly unchanged, and those files need no reading."""
        alike = self.resource.files.filter(name=safe_file_name(name), size=len(content)).exclude(
            indexing__state=Indexing.State.FAILED
        )
        fitting = (each for each in alike if self.encoding in ("", each.encoding))
        return next((each for each in fitting if each.read() == content), None)


def _open_zip(file: File) -> zipfile.ZipFile:
    try:
        # macOS writes names in UTF-8 without saying so.
        return zipfile.ZipFile(file, metadata_encoding="utf-8")
    except UnicodeDecodeError:
        return zipfile.ZipFile(file)
