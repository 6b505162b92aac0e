from typing import Any

from pinkfish.management.base import PinkfishCommand
from pinkfish.operations import workers
from pinkfish.operations.database import migrate


class Command(PinkfishCommand):
    help = "Carry out runs and other background work in a scaled-out install."

    def handle(self, **_: Any) -> None:
        workers.require_redis()
        migrate()
        workers.allow_open_files()
        workers.start_worker()
        workers.preload_models()
        workers.resume_work()
        self.stdout.write("The worker has started.")
        self.stdout.flush()
        workers.wait_for_stop_signal()
        workers.shut_down()
