"""The call path for synchronous tests. Its stages run in the test's thread and transaction."""

from connections import upstream
from core.stages import run_blocking
from tools.calls import call_path


def call_tool(*args, **kwargs):
    return run_blocking(call_path.call_tool(*args, **kwargs))


def call_upstream(*args, **kwargs):
    return run_blocking(upstream.call_upstream(*args, **kwargs))
