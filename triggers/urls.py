from importlib.util import find_spec

from django.urls import include, path

from triggers.delivery import content
from triggers.folders import kind_apps
from triggers.pages import editing, views

pages = [
    path("triggers/", views.trigger_list, name="list"),
    path("triggers/new/", editing.choose, name="choose"),
    path("triggers/new/<str:kind>/", editing.new, name="new"),
    path("triggers/<slug:slug>/", views.page, name="page"),
    path("triggers/<slug:slug>/settings/", editing.edit, name="edit"),
    path("triggers/<slug:slug>/delete/", editing.delete, name="delete"),
    path("triggers/<slug:slug>/history/", views.history, name="history"),
    path("triggers/<slug:slug>/fire/", views.fire, name="fire"),
    path("triggers/<slug:slug>/key/", views.key, name="key"),
    path("triggers/<slug:slug>/pause/", views.pause, name="pause"),
    path("triggers/<slug:slug>/resume/", views.resume, name="resume"),
    path("triggers/<slug:slug>/dismiss/", views.dismiss, name="dismiss"),
    path("triggers/files/get/<str:token>/", content.download, name="delivered_file"),
    path("agents/<slug:slug>/triggers/", editing.agent_tab, name="agent_tab"),
    path("workflows/<slug:slug>/triggers/", editing.workflow_tab, name="workflow_tab"),
]

urlpatterns = [
    path("", include((pages, "triggers"))),
    path("", include("triggers.chat_apps.urls")),
    *(path("", include(f"{app}.urls")) for app in kind_apps() if find_spec(f"{app}.urls")),
]
