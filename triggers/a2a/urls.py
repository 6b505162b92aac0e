from django.urls import include, path

from triggers.a2a import pages, views

app_name = "a2a"
routes = [
    path(".well-known/agent-card.json", views.card, name="card"),
    path("files/<uuid:pk>", views.file, name="file"),
    # Clients that join an address to a path add this slash.
    path("", views.rpc),
]
urlpatterns = [
    path("a2a/<slug:organization>/<slug:slug>", views.rpc, name="rpc"),
    path("a2a/<slug:organization>/<slug:slug>/", include(routes)),
    path("a2a/<slug:organization>/<slug:slug>/connect/<token>/", pages.connect, name="connect"),
    path("triggers/<slug:slug>/callers/", pages.callers, name="callers"),
    path("triggers/<slug:slug>/callers/<uuid:pk>/forget/", pages.forget, name="forget"),
]
