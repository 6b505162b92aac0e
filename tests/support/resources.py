"""Resources to test with, and files to put in them."""

import io

from django.core.files.base import ContentFile

from accounts.models import Level
from accounts.sharing import share
from tools.resources.actions import create_resource
from tools.resources.datastore.imports import start_import
from tools.resources.datastore.spreadsheets import ImportOptions
from tools.resources.models import Resource


def resource(owner, kind, name, *, run=(), **fields):
    made = Resource(organization=owner.organization, owner=owner, kind=kind, name=name, **fields)
    create_resource(owner, made)
    for audience in run:
        share(owner, made, audience, Level.RUN)
    return made


def pdf(*pages, password=None):
    """One line of text on each page."""
    from pypdf import PdfWriter
    from pypdf.generic import ContentStream, DictionaryObject, NameObject

    def named(**entries):
        return DictionaryObject({NameObject(f"/{k}"): value for k, value in entries.items()})

    font = named(Subtype=NameObject("/Type1"), BaseFont=NameObject("/Helvetica"))
    writer = PdfWriter()
    for text in pages:
        page = writer.add_blank_page(612, 792)
        page[NameObject("/Resources")] = named(Font=named(F1=font))
        content = ContentStream(None, None)
        content.set_data(f"BT /F1 12 Tf 72 720 Td ({text}) Tj ET".encode())
        page.replace_contents(content)
    if password:
        writer.encrypt(password)
    writer.write(file := io.BytesIO())
    return file.getvalue()


def import_file(member, datastore, content, name="prices.csv", **options):
    content = content.encode() if isinstance(content, str) else content
    return start_import(member, datastore, ContentFile(content, name), ImportOptions(**options))
