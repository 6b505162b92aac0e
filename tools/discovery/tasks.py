from django.core.cache import cache

from accounts.models import Organization
from core.background import app, every, send_after_commit
from tools.discovery.live_index import MAX_ORGANIZATIONS_IN_MEMORY
from tools.discovery.retrieval_model import loader
from tools.discovery.stored_vectors import EMBED_TASK, embed_batch
from tools.discovery.tool_index import tool_index

SWEEP_SECONDS = 10
TURN = "discovery:embedding"
# After this long, the turn of a worker that died passes on.
TURN_SECONDS = 60


@app.task(name=EMBED_TASK)
def embed_documents() -> None:
    """One batch, in one worker at a time. If there may be more, the task queues itself again."""
    embedder = loader().current()
    if embedder is None or not cache.add(TURN, True, TURN_SECONDS):
        return
    try:
        worked = embed_batch(embedder)
    finally:
        cache.delete(TURN)
    if worked:
        send_after_commit(EMBED_TASK)


@every(seconds=SWEEP_SECONDS)
def index_changed_tools() -> None:
    """Have tools embedded before anyone searches. Other organizations' first search does it."""
    if embedder := loader().wait(SWEEP_SECONDS / 2):
        organizations = Organization.objects.order_by("pk")[:MAX_ORGANIZATIONS_IN_MEMORY]
        for organization_id in organizations.values_list("pk", flat=True):
            index = tool_index(organization_id)
            index.read_servers()
            index.current(embedder)
        embed_documents()
