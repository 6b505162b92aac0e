from django.urls import path

from connections.oauth import views

app_name = "oauth"
urlpatterns = [
    path("client-metadata.json", views.metadata, name="metadata"),
    path("<slug:provider>/callback", views.callback, name="callback"),
    path("servers/<slug:server_slug>/start/", views.start, name="start"),
    path("servers/<slug:server_slug>/client/", views.client, name="client"),
    path("servers/<slug:server_slug>/exceptions/", views.exceptions, name="exceptions"),
]
