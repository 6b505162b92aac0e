from django.urls import path, re_path
from django.views.generic import RedirectView
from rest_framework.routers import SimpleRouter

from pinkfish.api import (
    agents,
    approvals,
    audit,
    connections,
    knowledge_bases,
    questions,
    reference,
    runs,
    servers,
    workflows,
)

app_name = "api"

router = SimpleRouter(trailing_slash=False)
router.register("agents", agents.Agents, "agent")
router.register("approvals", approvals.Approvals, "approval")
router.register("connections", connections.Connections, "connection")
router.register("knowledge-bases", knowledge_bases.KnowledgeBases, "knowledge-base")
router.register("questions", questions.Questions, "question")
router.register("runs", runs.Runs, "run")
router.register("servers", servers.Servers, "server")
router.register("workflows", workflows.Workflows, "workflow")

urlpatterns = [
    *router.urls,
    path("coworker/runs", agents.Agents.as_view({"post": "coworker_runs"}), name="coworker-runs"),
    path("audit", audit.AuditFeed.as_view(), name="audit"),
    path("schema", reference.schema, name="schema"),
    path("docs", reference.page, name="docs"),
    path("docs/", RedirectView.as_view(pattern_name="api:docs")),
    path("", RedirectView.as_view(pattern_name="api:docs")),
    re_path("", reference.no_such_route),
]
