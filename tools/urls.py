from django.urls import path

from tools import connection_card, server_pages

app_name = "tools"
urlpatterns = [
    path("", server_pages.server_list, name="servers"),
    path("new/", server_pages.add, name="add_server"),
    path("new/<slug:vendor_slug>/", server_pages.add_vendor, name="add_vendor"),
    path("servers/<slug:slug>/", server_pages.server_detail, name="server"),
    path("servers/<slug:slug>/edit/", server_pages.edit, name="edit_server"),
    path("servers/<slug:slug>/delete/", server_pages.delete, name="delete_server"),
    path("servers/<slug:slug>/approvals/", server_pages.set_approvals, name="set_approvals"),
    path("servers/<slug:slug>/sync/", server_pages.sync, name="sync_server"),
    path(
        "servers/<slug:slug>/organization-account/",
        server_pages.organization_account,
        name="organization_account",
    ),
    path("waiting/<uuid:pk>/key/", connection_card.enter_key, name="enter_key"),
    path("waiting/<uuid:pk>/sign-in/", connection_card.sign_in, name="sign_in"),
    path("waiting/<uuid:pk>/pick/", connection_card.pick, name="pick_connection"),
]
