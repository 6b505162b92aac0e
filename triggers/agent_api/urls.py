from django.urls import include, path

from triggers.agent_api import views

app_name = "agent_api"
routes = [
    path("messages", views.send, name="send"),
    path("messages/<uuid:pk>", views.read, name="read"),
    path("messages/<uuid:pk>/events", views.events, name="events"),
    path("messages/<uuid:pk>/cancel", views.cancel, name="cancel"),
    path("messages/<uuid:pk>/files/<uuid:file>", views.download, name="file"),
    path("conversations/<uuid:pk>", views.conversation, name="conversation"),
]
urlpatterns = [path("hooks/<slug:organization>/<slug:slug>/", include(routes))]
