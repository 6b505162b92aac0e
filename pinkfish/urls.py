from django.contrib import admin
from django.urls import include, path

from pinkfish.home import home
from pinkfish.operations.metrics import metrics

handler500 = "pinkfish.operations.health.server_error"

urlpatterns = [
    path("", home, name="home"),
    path("", include("accounts.urls")),
    path("metrics", metrics, name="metrics"),
    path("accounts/", include("allauth.urls")),
    path("admin/", admin.site.urls),
    path("api/", include("pinkfish.api.urls")),
    path("share/", include("accounts.share_dialog.urls")),
    path("", include("approvals.urls")),
    path("", include("tools.calls.approval_files")),
    path("connections/", include("connections.urls")),
    path("", include("gateway.sign_in.urls")),
    path("oauth/", include("connections.oauth.urls")),
    path("tools/", include("tools.urls")),
    path("tools/skills/", include("tools.skills.urls")),
    path("tools/sets/", include("gateway.set_views")),
    path("resources/", include("tools.resources.urls")),
    path("artifacts/", include("tools.embedded.urls")),
    path("", include("pinkfish.access_preview.urls")),
    path("agents/<slug:slug>/tests/", include("pinkfish.agent_tests.views")),
    path("", include("agents.editor.urls")),
    path("", include("triggers.urls")),
    path("workflows/", include("workflows.urls")),
    path("chat/", include("agents.chat.urls")),
    path("monitor/", include("pinkfish.monitor.urls")),
    path("tokens/", include("gateway.urls")),
]
