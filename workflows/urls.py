from django.urls import path

from workflows import resume_views, views
from workflows.editor import views as editor
from workflows.from_chat.views import save_as_workflow

app_name = "workflows"

urlpatterns = [
    *editor.workflow_editor.urls(),
    path("from-chat/<uuid:pk>/", save_as_workflow, name="from_chat"),
    path("runs/failed/", resume_views.resume_several, name="resume_several"),
    path("runs/<uuid:pk>/resume/", resume_views.resume, name="resume"),
    path("runs/<uuid:pk>/again/", views.run_again, name="run_again"),
    path("writes/<uuid:pk>/test/", views.decide_test_write, name="decide_write"),
    path("<slug:slug>/", editor.steps, name="edit"),
    path("<slug:slug>/yaml/", editor.yaml_tab, name="yaml"),
    path("<slug:slug>/sharing/", editor.sharing, name="sharing"),
    path("<slug:slug>/monitor/", editor.monitor, name="monitor"),
    path("<slug:slug>/pick/", editor.pick_tool, name="pick"),
    path("<slug:slug>/outlines/", editor.key_trees, name="outlines"),
    path("<slug:slug>/test/", views.test, name="test"),
    path("<slug:slug>/test/fields/", views.test_fields, name="test_fields"),
    path("<slug:slug>/run/", views.run, name="run"),
]
