from django.urls import include, path

from agents.editor import views
from agents.gallery import views as gallery

agent_patterns = [
    *views.agent_editor.urls(),
    path("<slug:slug>/", views.instructions, name="edit"),
    path("<slug:slug>/tools/", views.tools, name="tools"),
    path("<slug:slug>/tools/descriptions/", views.descriptions, name="tool_descriptions"),
    path("<slug:slug>/resources/", views.resources, name="resources"),
    path("<slug:slug>/monitor/", views.monitor, name="monitor"),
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
