import threading

import pytest

from evals.client import Client, server_root
from evals.parallel import in_order
from nightowl_base.errors import InputError


@pytest.mark.parametrize("url", ["http://host:8000/", "host:8000", "http://host:8000/v1/"])
def test_the_ways_to_write_a_servers_root(url):
    assert server_root(url) == "http://host:8000"


@pytest.mark.parametrize("url", ["ftp://host", "http://", "host:port", "http://me:pw@host", "a b"])
def test_what_is_no_servers_root(url):
    with pytest.raises(InputError):
        server_root(url)


def test_a_key_loses_its_line_end_and_a_broken_one_is_not_quoted():
    assert Client("localhost:1", "model", "sesame\r\n").api_key == "sesame"
    with pytest.raises(InputError, match="API key") as refused:
        Client("localhost:1", "model", "open\nsesame")
    assert "sesame" not in str(refused.value)


def test_a_mistyped_url_does_not_show_its_password():
    with pytest.raises(InputError) as refused:
        server_root("htp://me:sesame@localhost")
    assert "sesame" not in str(refused.value)


def test_results_come_in_the_order_asked_though_the_first_is_slowest():
    last_is_done = threading.Event()

    def work(number):
        assert number != 0 or last_is_done.wait(30), "the work did not overlap"
        if number == 9:
            last_is_done.set()
        return number

    assert list(in_order(work, range(10), 3)) == list(range(10))


def test_an_error_does_not_wait_for_earlier_work():
    released = threading.Event()
    with pytest.raises(ZeroDivisionError):
        next(in_order(lambda number: released.wait(30) if number else 1 / 0, [1, 0], 2))
    released.set()
