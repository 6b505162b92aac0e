from django.urls import include, path

from agents.editor import resource_tab, views
from agents.gallery import views as gallery

agent_patterns = [
    path("", views.agent_list, name="list"),
    path("new/", views.new, name="new"),
    path("<slug:slug>/", views.instructions, name="edit"),
    path("<slug:slug>/tools/", views.tools, name="tools"),
    path("<slug:slug>/resources/", resource_tab.tab, name="resources"),
    path("<slug:slug>/versions/", views.history, name="versions"),
    path("<slug:slug>/versions/<int:number>/", views.show_version, name="version"),
    path("<slug:slug>/versions/<int:number>/restore/", views.restore, name="restore"),
    path("<slug:slug>/monitor/", views.monitor, name="monitor"),
    path("<slug:slug>/save/", views.save, name="save"),
    path("<slug:slug>/publish/", views.publish, name="publish"),
    path("<slug:slug>/delete/", views.delete, name="delete"),
    path("<slug:slug>/duplicate/", gallery.duplicate, name="duplicate"),
    path("<slug:slug>/template/", gallery.publish, name="template"),
]

gallery_patterns = [
    path("", gallery.gallery, name="list"),
    path("<uuid:pk>/", gallery.show_template, name="template"),
    path("<uuid:pk>/clone/", gallery.clone, name="clone"),
    path("<uuid:pk>/remove/", gallery.remove, name="remove"),
]

urlpatterns = [
    path("agents/", include((agent_patterns, "agents"))),
    path("templates/", include((gallery_patterns, "gallery"))),
]
