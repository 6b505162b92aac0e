"""The example organization of `pinkfish serve --demo`."""

import contextlib
import json
import secrets
import sys
from pathlib import Path

from django.conf import settings
from django.db import transaction

from accounts.audit import OPERATOR
from accounts.models import Organization, User
from connections.actions import store_api_key
from connections.models import Connection, Server
from core.yaml_files import read_document
from pinkfish.workspace.apply import apply_workspace
from pinkfish.workspace.document import parse_workspace
from tools.resources.files import save_file
from tools.resources.models import Resource

NAMES = {"builder@demo.example": "Builder", "teammate@demo.example": "Teammate"}


def install_demo() -> dict[str, str]:
    """Add the demo, unless it is there. Returns the generated passwords, by email."""
    folder = settings.PINKFISH_DATA_DIR / "demo"
    folder.mkdir(mode=0o700, exist_ok=True)
    command = [sys.executable, "-m", "pinkfish.demo.crm", str(folder)]
    passwords = settings.PINKFISH_DATA_DIR / "demo-passwords.json"
    with contextlib.suppress(FileNotFoundError):  # they used to be where the CRM can read them
        (folder / "passwords.json").rename(passwords)
    if passwords.exists() and Organization.objects.filter(slug="demo").exists():
        _follow_interpreter(command)
    else:
        _create(command)
        passwords.write_text(json.dumps(_set_passwords()))
    return json.loads(passwords.read_text())


def _create(command: list[str]) -> None:
    content = read_document(Path(__file__).with_name("workspace.yaml").read_bytes()).content
    content["servers"][0]["command"] = command
    apply_workspace(parse_workspace(content))
    builders = Connection.objects.get(organization__slug="demo", slug="west-sales")
    store_api_key(OPERATOR, builders, "demo-west")
    samples = Resource.objects.get(organization__slug="demo", slug="samples")
    assert samples.owner
    invoice = Path(__file__).with_name("invoice.pdf")
    save_file(samples.owner, samples, invoice.name, invoice.read_bytes())


def _set_passwords() -> dict[str, str]:
    passwords = {email: secrets.token_hex(8) for email in NAMES}
    for user in User.objects.filter(email__in=NAMES):
        user.name = NAMES[user.email]
        user.set_password(passwords[user.email])
        user.save()
    return passwords


@transaction.atomic
def _follow_interpreter(command: list[str]) -> None:
    """After a new install elsewhere it is still the same CRM, so its connections move along."""
    server = Server.objects.filter(organization__slug="demo", slug="crm").first()
    if server and server.command != command and server.command[1:3] == command[1:3]:
        old_address, server.command = server.address, command
        server.save()
        server.connections.filter(address=old_address).update(address=server.address)
