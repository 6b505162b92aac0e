from django.urls import path

from accounts import profile_views
from accounts.joining import views
from accounts.sign_in import views as sign_in_views

app_name = "accounts"

urlpatterns = [
    path("setup/<str:key>/", views.setup, name="setup"),
    path("invitations/<str:key>/", views.invitation, name="invitation"),
    path("accounts/profile/", profile_views.profile, name="profile"),
    path("accounts/confirm/", profile_views.mail_confirmation, name="mail_confirmation"),
    path("accounts/confirm/<str:key>/", profile_views.confirm, name="confirm"),
    path("organizations/new/", profile_views.new_organization, name="new_organization"),
    path("organizations/<uuid:pk>/switch/", profile_views.switch_organization, name="switch"),
    # These come before allauth's routes of the same paths.
    path("accounts/login/", sign_in_views.sign_in),
    path("accounts/password/reset/", sign_in_views.reset_password),
    path("accounts/oidc/sso/login/", sign_in_views.start_single_sign_on),
    path("accounts/email/", sign_in_views.no_address_change),
    # allauth's view fails while signing in by code is off.
    path("accounts/login/code/confirm/", sign_in_views.sign_in),
]
