"""How a call names its place: its job is the run's, and its key the step's and the item's."""

JOB_PREFIX = "run."
# In a call's key, before the number of a repeated step's item, which is padded so that keys sort.
ITEM_MARK = "#"
# In a call's key, after that of the later attempt which replaced it.
REPLACED_MARK = "~"


def run_id_of(job: str) -> str | None:
    """None for a job that is no run, such as a gateway call."""
    return job.removeprefix(JOB_PREFIX) if job.startswith(JOB_PREFIX) else None


def step_of(key: str) -> str:
    """The id of the innermost step."""
    return _own_parts(key)[0]


def item_numbers(key: str) -> list[int]:
    """Which item of each loop a key belongs to, from 1 and the outermost first."""
    return [int(each) + 1 for each in _own_parts(key)[1:]]


def _own_parts(key: str) -> list[str]:
    return key.rpartition("/")[2].partition(REPLACED_MARK)[0].split(ITEM_MARK)
