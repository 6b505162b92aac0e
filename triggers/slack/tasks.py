from core.background import every
from triggers.slack.sockets import open_sockets


@every(seconds=5)
def sweep_sockets() -> None:
    open_sockets()
