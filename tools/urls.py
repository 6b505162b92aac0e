from django.urls import path

from tools.calls import connection_card
from tools.consent.views import withdraw
from tools.servers import api_views, change_views, views

app_name = "tools"
urlpatterns = [
    path("", views.server_list, name="servers"),
    path("new/", views.add, name="add_server"),
    path("apis/new/", api_views.add, name="add_api"),
    path("servers/<slug:slug>/description/", api_views.replace, name="replace_description"),
    path("new/<slug:vendor_slug>/", views.add_vendor, name="add_vendor"),
    path("servers/<slug:slug>/", views.server_detail, name="server"),
    path("servers/<slug:slug>/edit/", views.edit, name="edit_server"),
    path("servers/<slug:slug>/delete/", views.delete, name="delete_server"),
    path("servers/<slug:slug>/approvals/", views.set_approvals, name="set_approvals"),
    path("servers/<slug:slug>/changes/", change_views.review, name="tool_changes"),
    path("servers/<slug:slug>/changes/download/", change_views.download, name="download_changes"),
    path("servers/<slug:slug>/sync/", views.sync, name="sync_server"),
    path(
        "servers/<slug:slug>/organization-account/",
        views.organization_account,
        name="organization_account",
    ),
    path("consents/withdraw/", withdraw, name="withdraw_consent"),
    path("waiting/<uuid:pk>/key/", connection_card.enter_key, name="enter_key"),
    path("waiting/<uuid:pk>/sign-in/", connection_card.sign_in, name="sign_in"),
    path("waiting/<uuid:pk>/pick/", connection_card.pick, name="pick_connection"),
]
