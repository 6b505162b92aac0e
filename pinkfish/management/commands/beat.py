from typing import Any

from pinkfish.management.base import PinkfishCommand
from pinkfish.operations import workers


class Command(PinkfishCommand):
    help = "Start the periodic tasks and schedules of a scaled-out install."

    def handle(self, **_: Any) -> None:
        workers.require_redis()
        workers.start_clock()
        self.stdout.write("The clock has started.")
        self.stdout.flush()
        workers.wait_for_stop_signal()
