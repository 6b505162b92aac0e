import time
import uuid

import pytest
from django.core.exceptions import ImproperlyConfigured

from core.web.rate_limit import check_rate_limit, parse_rate
from tests.support.waiting import wait_until

pytestmark = pytest.mark.postgres


def test_a_key_past_its_limit_is_told_when_to_return_and_others_go_on(settings, monkeypatch):
    settings.PINKFISH_RATE_LIMIT = "2/m"
    key, start = uuid.uuid4().hex, time.time()
    monkeypatch.setattr(time, "time", lambda: start)
    assert [check_rate_limit(key) for _ in range(3)] == [None, None, 60]
    assert check_rate_limit(key + "-other") is None
    monkeypatch.setattr(time, "time", lambda: start + 45.5)
    assert check_rate_limit(key) == 15


def test_a_key_may_return_once_its_period_is_over():
    key = uuid.uuid4().hex
    wait_until(lambda: check_rate_limit(key, "1/s") == 1)
    wait_until(lambda: check_rate_limit(key, "1/s") is None)


def test_a_rate_is_read_as_people_write_it():
    rates = ["600/m", " 5 / Second", "10/hour"]
    assert [parse_rate(each) for each in rates] == [(600, 60), (5, 1), (10, 3600)]


@pytest.mark.parametrize("rate", ["600", "0/m", "5/month", "many/m"])
def test_a_rate_that_makes_no_sense_is_named(rate):
    with pytest.raises(ImproperlyConfigured, match="like 600/m"):
        parse_rate(rate)
