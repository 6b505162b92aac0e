"""What xlsx and docx have in common: both are XML in a zip archive."""

import io
import shutil
import zipfile

from tools.files.content import UnreadableFile

MAX_UNPACKED_BYTES = 60_000_000
MAX_PARTS = 5_000


def decompress_archive(content: bytes) -> io.BytesIO:
    """The same archive without compression, so that no library can be made to inflate it."""
    copy = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(content)) as archive, zipfile.ZipFile(copy, "w") as stored:
        parts = archive.infolist()
        if len(parts) > MAX_PARTS or sum(part.file_size for part in parts) > MAX_UNPACKED_BYTES:
            raise UnreadableFile(
                f"The file unpacks to more than {MAX_UNPACKED_BYTES // 1_000_000} MB "
                f"or {MAX_PARTS:,} parts."
            )
        for part in parts:
            if part.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                raise zipfile.BadZipFile
            # In pieces, so that a part that understates its size stops at what it stated.
            with archive.open(part) as source, stored.open(part.filename, "w") as target:
                shutil.copyfileobj(source, target)
    return copy
