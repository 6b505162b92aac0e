import threading
import time

from runs.keeper import Keeper


def test_a_renewal_that_fails_is_followed_by_the_next():
    seen, recovered = [], threading.Event()

    def renew(held):
        seen.append(held)
        if len(seen) == 1:
            raise ValueError
        recovered.set()

    keeper = Keeper("test", renew, lambda: 0.001)
    with keeper.holding("job"):
        assert recovered.wait(30)
        assert not keeper.wait_until_idle(time.monotonic())
    assert seen[:2] == [["job"], ["job"]]
    assert keeper.wait_until_idle(time.monotonic())
