import os
import subprocess

import pytest

from core import cpu_affinity
from tests.support.waiting import wait_until


@pytest.mark.peers  # It needs Linux.
def test_the_process_and_what_it_started_meanwhile_get_their_cores_back():
    wait_until(lambda: not cpu_affinity._pinning.locked())
    allowed = os.sched_getaffinity(0)
    cpu_affinity.keep_to_one_core()
    wait_until(lambda: len(os.sched_getaffinity(0)) == 1)
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as child:
        wait_until(lambda: not cpu_affinity._pinning.locked())
        assert os.sched_getaffinity(0) == os.sched_getaffinity(child.pid) == allowed
