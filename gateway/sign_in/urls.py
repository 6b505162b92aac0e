from django.urls import path

from gateway.sign_in import views

app_name = "sign_in"
urlpatterns = [
    path(".well-known/oauth-protected-resource", views.resource_metadata),
    path(".well-known/oauth-protected-resource/<path:address>", views.resource_metadata),
    path(".well-known/oauth-authorization-server", views.server_metadata),
    path("oauth/authorize", views.authorize, name="authorize"),
    path("oauth/token", views.token, name="token"),
    path("oauth/register", views.register, name="register"),
    path("oauth/revoke", views.revoke, name="revoke"),
]
