"""What a caller is told when the tool itself has not answered."""

from core.web.links import public_url
from gateway.calls import Busy, Outcome
from gateway.pending_calls import Running, Waiting
from tools.calls.results import Result
from tools.models import ToolCall

HOW_TO_PICK = "To choose a connection, pass its id as PCID. gateway_list_workspace lists yours."


def answer_of(outcome: Outcome) -> Result:
    match outcome:
        case Waiting(pause):
            return failure(
                "waiting",
                f"{pause.title} is waiting for a person's approval, and has not run. "
                "Once it is approved, make the same call again, with the same arguments.",
                approvalId=str(pause.pk),
                approvalUrl=public_url("approvals:pause", pause.pk),
                expiresAt=pause.expires_at.isoformat(),
            )
        case Running():
            return failure(
                "running", "Another request is carrying out this call, and will get its result."
            )
        case Busy(name):
            return failure("busy", f"{name} has too many calls in progress. Try again shortly.")
    if outcome.problem == ToolCall.Problem.CONNECTION:
        return failure(outcome.status, outcome.summary, hint=HOW_TO_PICK)
    return failure(outcome.status, outcome.summary)


def failure(status: str, message: str, **details: str) -> Result:
    """An error, so that no client takes it for the tool's result."""
    told = Result.of({"status": str(status), "message": message, **details})
    return Result(told.wire | {"isError": True})
