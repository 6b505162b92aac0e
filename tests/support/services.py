"""PostgreSQL, Redis and the proxies on loopback, for the scaled-out tests and benchmarks.

`python -m tests.support.services COMMAND…` runs a command with DATABASE_URL and REDIS_URL set.
"""

import os
import pwd
import shutil
import socket
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

import psycopg
import redis

from tests.support.ports import free_port
from tests.support.waiting import wait_until


def postgres_program(name):
    on_path = shutil.which("initdb")
    folders = [Path(on_path).resolve().parent] if on_path else []
    folders += sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)
    assert folders, "Install PostgreSQL."
    return str(folders[0] / name)


class Postgres:
    def __init__(self, durable=True):
        self.port = free_port()
        self.url = f"postgres://pinkfish@127.0.0.1:{self.port}/pinkfish"
        self.options = f"-p {self.port} -h 127.0.0.1 -k '' -c fsync={'on' if durable else 'off'}"
        # PostgreSQL refuses to run as root.
        self.user = pwd.getpwnam("nobody").pw_uid if os.geteuid() == 0 else None

    def __enter__(self):
        self.folder = tempfile.mkdtemp(prefix="pinkfish-postgres-")
        if self.user:
            os.chown(self.folder, self.user, -1)
        self._run(
            "initdb", "--no-sync", "-A", "trust", "-U", "pinkfish", "-E", "UTF8", "--no-locale"
        )
        self._control("start")
        self.create_database("pinkfish")
        return self

    def __exit__(self, *_):
        self._control("stop")
        shutil.rmtree(self.folder)

    def create_database(self, name):
        server = self.url.rpartition("/")[0]
        with psycopg.connect(f"{server}/postgres", autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return f"{server}/{name}"

    def restart(self):
        self._control("restart")

    def _control(self, action):
        self._run("pg_ctl", action, "-w", "-m", "immediate", "-l", "log", "-o", self.options)

    def _run(self, program, *arguments):
        command = [postgres_program(program), "-D", "data", *arguments]
        subprocess.run(
            command, cwd=self.folder, user=self.user, check=True, stdout=subprocess.DEVNULL
        )


class Redis:
    def __enter__(self):
        port = free_port()
        self.url = f"redis://127.0.0.1:{port}/0"
        command = ["redis-server", "--bind", "127.0.0.1", "--port", str(port), "--save", ""]
        self.process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
        self.client = redis.Redis.from_url(self.url)
        wait_until(self._answers)
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()

    def flush(self):
        self.client.flushall()

    def _answers(self):
        try:
            return self.client.ping()
        except redis.ConnectionError:
            return False


@contextmanager
def _listening(port, program, *arguments, **options):
    found = shutil.which(program, path=f"{os.environ['PATH']}:/usr/sbin")
    assert found, f"Install {program}."
    process = subprocess.Popen([found, *map(str, arguments)], **options)

    def answers():
        assert process.poll() is None, f"{program} did not start."
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    try:
        wait_until(answers)
        yield
    finally:
        process.kill()
        process.wait()


@contextmanager
def nginx(server_block, folder, defaults=""):
    """Gives its address. The block listens on port 443, which is replaced."""
    port = free_port()
    block = server_block.replace("listen 443 ", f"listen 127.0.0.1:{port} ")
    kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    paths = "".join(f"{kind}_temp_path {folder}/{kind};" for kind in kinds)
    (folder / "nginx.conf").write_text(
        f"daemon off; master_process off; pid {folder}/nginx.pid; events {{}}\n"
        f"http {{ {paths} {defaults}\n{block} }}"
    )
    with _listening(port, "nginx", "-e", "stderr", "-c", folder / "nginx.conf"):
        yield f"https://localhost:{port}"


@contextmanager
def pgbouncer(postgres):
    """Gives a database URL in transaction mode, on few sessions that take turns."""
    port, settings = free_port(), Path(postgres.folder, "pgbouncer.ini")
    settings.write_text(
        f"[databases]\npinkfish = host=127.0.0.1 port={postgres.port} user=pinkfish\n"
        f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
        "auth_type = any\npool_mode = transaction\ndefault_pool_size = 4\nserver_round_robin = 1\n"
    )
    with _listening(port, "pgbouncer", "-q", settings, user=postgres.user):
        yield f"postgres://pinkfish@127.0.0.1:{port}/pinkfish"


if __name__ == "__main__":
    with Postgres(durable=False) as postgres, Redis() as broker:
        urls = {"DATABASE_URL": postgres.url, "REDIS_URL": broker.url}
        status = subprocess.call(sys.argv[1:], env=os.environ | urls)
    sys.exit(status)
