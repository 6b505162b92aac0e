from typing import Annotated, Any

from pydantic import Field

from core.event_loop import import_off_loop
from tools.calls.context import Call
from tools.calls.results import Result
from tools.embedded.service import Service

MAX_CODE_CHARACTERS = 100_000

service = Service(
    "code-execution",
    "Code Execution",
    "Run Python in a sandbox to calculate, reshape data and chain tool calls.",
    locked=True,
)


# A script can do whatever its tools can, so its hints are the widest.
@service.tool("Run Code", destructive=True, open_world=True, resumable=True)
async def execute(
    call: Call,
    code: Annotated[str, Field(min_length=1, max_length=MAX_CODE_CHARACTERS)],
    values: dict[str, Any] | None = None,
) -> Result:
    """Run Python code to calculate or chain tools; gives its last expression and prints. values
    become variables. call_tool(name, arguments) gives a tool's parsed result. No files, network,
    numpy or pandas."""
    # Imported here, so that listing the tools does not load the interpreter.
    runner = await import_off_loop("tools.embedded.sandbox.runner")
    return await runner.run_script(call, code, values or {})
