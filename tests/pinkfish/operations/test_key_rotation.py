import fcntl
import shutil

import pytest
from allauth.mfa.models import Authenticator
from cryptography.fernet import Fernet
from django.core.management import CommandError, call_command

from connections.models import Connection, Server
from core.keys import new_encryption_key, read_keys
from core.secrets import encryption_keys, seal, unseal
from pinkfish.operations import key_rotation

pytestmark = pytest.mark.postgres


@pytest.fixture(autouse=True)
def folder(settings, tmp_path):
    shutil.copy(settings.PINKFISH_DATA_DIR / "keys.json", tmp_path)
    settings.PINKFISH_DATA_DIR = tmp_path
    return tmp_path


@pytest.fixture(autouse=True)
def accounts(folder, builder):
    owned = {"organization": builder.organization, "owner": builder}
    server = Server.objects.create(name="CRM", url="https://crm.example/mcp", **owned)
    for name in ("a", "b"):
        Connection.objects.create(name=name, server=server, sealed_credentials=seal(name), **owned)


def stored():
    return list(Connection.objects.values_list("sealed_credentials", flat=True))


def read_with(key):
    return [Fernet(key).decrypt(each).decode() for each in stored()]


def test_rotation_moves_every_secret_to_a_key_that_running_processes_use_at_once(folder, builder):
    factor = Authenticator.objects.create(
        user=builder.user, type="totp", data={"secret": seal("c")}
    )
    before = read_keys(folder)
    assert "new key: 3." in call_command("rotate-keys")
    new, old = encryption_keys()
    factor.refresh_from_db()
    assert read_with(new) == ["a", "b"]
    assert Fernet(new).decrypt(factor.data["secret"]) == b"c"
    assert Fernet(new).decrypt(seal("d")) == b"d"
    assert ([old], read_keys(folder)["secret_key"]) == (
        before["encryption_keys"],
        before["secret_key"],
    )
    assert (folder / "keys.json").stat().st_mode & 0o077 == 0


def test_an_interrupted_rotation_loses_nothing(monkeypatch):
    def seal_only_the_first(secret, sealed=[]):  # noqa: B006
        if sealed:
            raise KeyboardInterrupt
        sealed.append(secret)
        return seal(secret)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(key_rotation, "seal", seal_only_the_first)
        call_command("rotate-keys")
    assert [unseal(each) for each in stored()] == ["a", "b"]
    call_command("rotate-keys")
    assert read_with(encryption_keys()[0]) == ["a", "b"]


def test_a_token_refreshed_during_the_rotation_stays(monkeypatch):
    def refresh_meanwhile(secret):
        if secret == "a":
            Connection.objects.filter(name="a").update(sealed_credentials=seal("refreshed"))
        return seal(secret)

    monkeypatch.setattr(key_rotation, "seal", refresh_meanwhile)
    call_command("rotate-keys")
    assert read_with(encryption_keys()[0]) == ["refreshed", "b"]


def test_retiring_first_moves_what_was_written_back_under_an_earlier_key():
    loaded_before = Connection.objects.first()
    call_command("rotate-keys")
    loaded_before.save()
    call_command("rotate-keys", "--retire")
    [only] = encryption_keys()
    assert read_with(only) == ["a", "b"]


def test_a_secret_that_no_key_decrypts_is_named_and_no_key_is_retired():
    call_command("rotate-keys")
    broken = Connection.objects.first()
    Connection.objects.filter(pk=broken.pk).update(sealed_credentials="damaged")
    with pytest.raises(CommandError, match=f"connection {broken.pk}"):
        call_command("rotate-keys", "--retire")
    assert len(encryption_keys()) == 2


def test_with_keys_from_the_environment_secrets_move_to_the_first(settings, folder):
    before, new = read_keys(folder), new_encryption_key()
    settings.PINKFISH_ENCRYPTION_KEYS = [new, *encryption_keys()]
    call_command("rotate-keys")
    assert (read_with(new), read_keys(folder)) == (["a", "b"], before)


def test_two_rotations_do_not_run_at_once(folder):
    with (folder / "keys.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        with pytest.raises(CommandError, match="under way"):
            call_command("rotate-keys")
    assert len(encryption_keys()) == 1
