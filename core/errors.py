"""The root and the four families of Pinkfish's exceptions.

A specific error lives beside the code that raises it, and descends from exactly one family.
"""

from types import MappingProxyType


class PinkfishError(Exception):
    """The root. Nothing raises or catches it: pick a family."""


class Refused(PinkfishError):
    """An action was not carried out. The message tells the person why, and is safe to show.

    It may travel far. Pages, the API, commands and tool calls all catch it and show the message.
    """


class Overloaded(Refused):
    """Too much work is waiting. Over HTTP it is a 429, and the same request may come again."""

    status, headers = 429, MappingProxyType({"Retry-After": "30"})


class InvalidInput(PinkfishError):
    """A file, name, expression or request cannot be understood.

    The code that passed the input on catches the specific class, and says where the fault is.
    """


class OperationFailed(PinkfishError):
    """A model, server, tool or network request was tried and did not work.

    The code that made the attempt catches the specific class, then retries, records or refuses.
    """


class ControlFlow(PinkfishError):
    """Work stops early: to wait, to hand over, or because it may not go on.

    Only the loop that drives the work catches it. Code in between lets it pass.
    """


class JobInterrupted(ControlFlow):
    """The whole job must stop. No tool catches this."""


class LeaseLost(JobInterrupted):
    """The work was stopped, deleted or given to another worker. This one may write nothing more."""
