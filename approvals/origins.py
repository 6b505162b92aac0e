"""The label and link that say which run or gateway call a pause belongs to."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from accounts.models import Member
from approvals.models import Pause


@dataclass(frozen=True)
class Origin:
    label: str
    url: str = ""


# Gives origins by job, with no more than the viewer may see: they need not be the run-as member.
Describe = Callable[[Sequence[Pause], Member], Mapping[str, Origin]]

_describers: dict[str, Describe] = {}


def register(kind: str, describe: Describe) -> None:
    """Describe the jobs that are named `<kind>.<anything>`."""
    _describers[kind] = describe


def origins_of(pauses: Sequence[Pause], viewer: Member) -> dict[str, Origin]:
    origins: dict[str, Origin] = {}
    for kind, describe in _describers.items():
        if own := [pause for pause in pauses if pause.job.startswith(f"{kind}.")]:
            origins.update(describe(own, viewer))
    return origins
