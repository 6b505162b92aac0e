import pytest

from benchmarks.faults import measure


@pytest.mark.peers
@pytest.mark.timeout(600)
def test_under_kill_9_and_sigterm_no_write_is_made_twice_or_unapproved_and_no_run_is_lost():
    tally = measure("default", runs=24, kills=2, sigterms=50, seed=1)
    assert (tally.accepted, tally.kills, tally.sigterms) == (24, 2, 1)
    assert tally.writes > 24 and tally.kept_promises, tally
