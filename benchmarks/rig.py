"""An install in either mode, with a real MCP server and the stand-in model beside it."""

import json
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

from tests.support.install import Install, Process, sales_secrets, sales_workspace
from tests.support.model_server import ModelServer
from tests.support.services import Postgres, Redis
from tests.support.upstream import Upstream

MODES = ("default", "scaled")
BUILDER = "builder@example.com"


@dataclass
class Rig:
    install: Install
    upstream: Upstream
    model: ModelServer
    webs: list[Process]
    workers: list[Process]
    postgres: Postgres | None
    redis: Redis | None


@contextmanager
def running(
    mode: str, *, model: Any = None, program: list[str] | None = None, **environment: str
) -> Iterator[Rig]:
    """`default` is one process on SQLite; `scaled` is two web processes, two workers and beat.

    `model` replaces the usual stand-in, and `program` is another release's command.
    """
    with ExitStack() as stack:
        upstream = stack.enter_context(Upstream(keys={"builder-key": "builder"}))
        model = model or stack.enter_context(ModelServer())
        environment |= sales_secrets(model) | {"PINKFISH_RATE_LIMIT": "1000000/m"}
        postgres = redis = None
        if mode == "scaled":
            postgres, redis = stack.enter_context(Postgres()), stack.enter_context(Redis())
            environment |= {"DATABASE_URL": postgres.url, "REDIS_URL": redis.url}
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        install = stack.enter_context(Install(folder, **environment))
        install.program = program or install.program
        install.apply(sales_workspace(upstream, model))
        webs, workers = [install.serve()], []
        if mode == "scaled":
            webs.append(install.serve())
            workers = [install.start("worker"), install.start("worker")]
            install.start("beat")
        for process in install.processes:
            process.ready()
        yield Rig(install, upstream, model, webs, workers, postgres, redis)


def on_database(rig: Rig, expression: str) -> Any:
    """The value of an expression that starts with a name in `benchmarks.stored`."""
    code = f"import json, benchmarks.stored as s; print(json.dumps(s.{expression}))"
    return json.loads(rig.install.command("shell", "--no-imports", "-c", code).stdout)
