from django.urls import path

from triggers.webhook import views

app_name = "webhook"
urlpatterns = [
    path("hooks/thank-you", views.sent, name="sent"),
    path("hooks/<slug:organization>/<slug:slug>/", views.deliver),
    path("hooks/<slug:organization>/<slug:slug>", views.deliver, name="deliver"),
    path("hooks/<slug:organization>/<slug:slug>/runs/<uuid:pk>", views.read_run, name="run"),
    path(
        "hooks/<slug:organization>/<slug:slug>/runs/<uuid:pk>/files/<uuid:file>",
        views.download,
        name="file",
    ),
]
