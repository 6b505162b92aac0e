import shutil
import subprocess

import pytest

from tests.support.certificates import certificate_for_localhost
from tests.support.install import Install
from tests.support.ports import accepts, free_port
from tests.support.waiting import wait_until

HSTS = """
from django.test import Client
print(Client().get("/static/none", secure=True, HTTP_HOST="localhost")["Strict-Transport-Security"])
"""
CLIENTS = """
from asgiref.sync import async_to_sync
from channels.layers import get_channel_layer
from django.core.cache import cache
from core.background import app
for use in (
    lambda: app.connection_for_write().channel(),
    lambda: cache.get("any"),
    lambda: async_to_sync(get_channel_layer().group_send)("any", {"type": "any"}),
):
    try:
        use()
        print("connected")
    except Exception as error:
        print("refused" if "certificate verify failed" in str(error) else repr(error))
"""


def run(folder, code, **environment):
    return Install(folder, **environment).command("shell", "--no-imports", "-c", code).stdout


def test_hsts_binds_this_host_alone(tmp_path):
    assert run(tmp_path, HSTS, PINKFISH_URL="https://agents.example.com") == "max-age=31536000\n"


@pytest.mark.peers
def test_every_redis_client_verifies_the_certificate_and_its_name(tmp_path):
    pem, port = certificate_for_localhost(tmp_path / "redis.pem"), free_port()
    tls = f"--tls-port {port} --tls-cert-file {pem} --tls-key-file {pem} --tls-auth-clients no"
    command = [shutil.which("redis-server"), *f"--bind 127.0.0.1 --port 0 {tls}".split()]
    with subprocess.Popen([*command, "--save", ""], stdout=subprocess.DEVNULL) as redis:
        try:
            wait_until(lambda: accepts(port))
            for address, outcome in {
                f"localhost:{port}/0": "refused",
                f"127.0.0.1:{port}/0?ssl_ca_certs={pem}": "refused",
                f"localhost:{port}/0?ssl_ca_certs={pem}": "connected",
            }.items():
                printed = run(tmp_path, CLIENTS, REDIS_URL=f"rediss://{address}")
                assert printed.splitlines() == [outcome] * 3, address
        finally:
            redis.kill()
