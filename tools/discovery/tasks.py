from django.core.cache import cache

from accounts.models import Organization
from core.background import app, every, send_after_commit
from tools.discovery.live_index import EMBED_TASK, MAX_ORGANIZATIONS_IN_MEMORY, embed_batch
from tools.discovery.retrieval_model import embedder_loader
from tools.discovery.tool_index import tool_index

SWEEP_SECONDS = 10
LOCK_KEY = "discovery:embedding"
# After this long, the lock of a worker that died is free again.
LOCK_SECONDS = 60


@app.task(name=EMBED_TASK)
def embed_documents() -> None:
    """One batch, in one worker at a time. If there may be more, the task queues itself again."""
    embedder = embedder_loader().current()
    if embedder is None or not cache.add(LOCK_KEY, True, LOCK_SECONDS):
        return
    try:
        worked = embed_batch(embedder)
    finally:
        cache.delete(LOCK_KEY)
    if worked:
        send_after_commit(EMBED_TASK)


@every(seconds=SWEEP_SECONDS)
def index_changed_tools() -> None:
    """Have tools embedded before anyone searches. Other organizations' first search does it."""
    if embedder := embedder_loader().wait(SWEEP_SECONDS / 2):
        organizations = Organization.objects.order_by("pk")[:MAX_ORGANIZATIONS_IN_MEMORY]
        for organization_id in organizations.values_list("pk", flat=True):
            index = tool_index(organization_id)
            index.read_servers()
            index.current(embedder)
        embed_documents()
