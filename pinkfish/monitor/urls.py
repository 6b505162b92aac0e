from django.urls import path

from pinkfish.monitor import usage, views

app_name = "monitor"
urlpatterns = [
    path("", views.runs, name="list"),
    path("agent/<slug:slug>/", views.agent_runs, name="agent_runs"),
    path("gateway/", views.gateway, name="gateway"),
    path("gateway/<uuid:pk>/", views.gateway_call, name="gateway_call"),
    path("usage/", usage.usage, name="usage"),
    path("usage/export/", usage.usage_csv, name="usage_csv"),
    path("calls/<uuid:pk>/settle/", views.settle, name="settle"),
    path("<uuid:pk>/", views.run, name="run"),
    path("<uuid:pk>/stop/", views.stop, name="stop"),
]
