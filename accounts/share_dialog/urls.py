from django.urls import path

from accounts.share_dialog import views

app_name = "sharing"
urlpatterns = [
    path("<slug:kind>/<slug:slug>/", views.dialog, name="dialog"),
    path("<slug:kind>/<slug:slug>/shares/", views.shares, name="shares"),
    path("<slug:kind>/<slug:slug>/change/", views.change, name="change"),
    path("<slug:kind>/<slug:slug>/remove/", views.remove, name="remove"),
]
