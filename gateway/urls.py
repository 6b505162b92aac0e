from django.urls import path

from gateway import views

app_name = "gateway"
urlpatterns = [
    path("", views.tokens, name="tokens"),
    path("<uuid:pk>/revoke/", views.revoke, name="revoke"),
]
