from django.urls import path

from workflows import views
from workflows.editor import views as editor

app_name = "workflows"

urlpatterns = [
    path("", views.workflow_list, name="list"),
    path("new/", editor.new, name="new"),
    path("<slug:slug>/", editor.steps, name="edit"),
    path("<slug:slug>/yaml/", editor.source, name="yaml"),
    path("<slug:slug>/sharing/", editor.sharing, name="sharing"),
    path("<slug:slug>/versions/", editor.history, name="versions"),
    path("<slug:slug>/versions/<int:number>/", editor.show_version, name="version"),
    path("<slug:slug>/versions/<int:number>/restore/", editor.restore, name="restore"),
    path("<slug:slug>/monitor/", editor.monitor, name="monitor"),
    path("<slug:slug>/pick/", editor.pick, name="pick"),
    path("<slug:slug>/outlines/", editor.outlines, name="outlines"),
    path("<slug:slug>/save/", editor.save, name="save"),
    path("<slug:slug>/publish/", editor.publish, name="publish"),
    path("<slug:slug>/duplicate/", editor.duplicate, name="duplicate"),
    path("<slug:slug>/delete/", editor.delete, name="delete"),
    path("<slug:slug>/test/", views.test, name="test"),
    path("<slug:slug>/test/fields/", views.test_fields, name="test_fields"),
    path("<slug:slug>/run/", views.run, name="run"),
]
