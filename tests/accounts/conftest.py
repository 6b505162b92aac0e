import pytest
from django.core.cache import cache


@pytest.fixture(autouse=True)
def forget_attempts():
    """Limits on signing in count by address, and every test comes from the same one."""
    cache.clear()


@pytest.fixture
def no_mail(settings):
    settings.EMAIL_BACKEND = "django.core.mail.backends.dummy.EmailBackend"
