from django.urls import path

from pinkfish.access_preview import views

app_name = "access"
urlpatterns = [
    path("agents/<slug:slug>/sharing/", views.sharing_tab, name="tab"),
    path("agents/<slug:slug>/sharing/warning/", views.pin_warning, name="pin_warning"),
    path(
        "workflows/<slug:slug>/connections/<slug:connection_slug>/share/",
        views.share_pinned_in_workflow,
        name="share_pinned_in_workflow",
    ),
    path(
        "agents/<slug:slug>/connections/<slug:connection_slug>/share/",
        views.share_pinned,
        name="share_pinned",
    ),
    path(
        "agents/<slug:slug>/connections/<slug:connection_slug>/accept/", views.accept, name="accept"
    ),
    path("connections/<slug:slug>/narrow/<uuid:pk>/end/", views.end_share, name="end_share"),
]
