import socket
from urllib.parse import urlsplit

import psutil
import pytest
from asking import Refused, fetch, review
from jobs import two_changes

from geochange.errors import GeochangeError

CLICK = b'{"corners": [[5, 5]], "changed": true}'


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    with review(two_changes(tmp_path_factory.mktemp("job"))) as page:
        yield page


def test_it_listens_on_loopback_alone(page):
    port = urlsplit(page.address).port
    assert {one.laddr.ip for one in psutil.Process().net_connections() if one.laddr.port == port} == {"127.0.0.1"}


def test_nothing_is_served_without_the_token(page):
    root = page.address.rsplit("/", 2)[0]
    for path in ("/", "/scene", "/wrong/scene", "//page.css", f"{urlsplit(page.address).path[:-2]}/scene"):
        with pytest.raises(Refused, match=r"^403"):
            fetch(root + path)


@pytest.mark.parametrize(
    "headers",
    [{"Host": "example.org"}, {"Host": "localhost.example.org"}, {"Origin": "http://127.0.0.1:1"}, {"Origin": "null"}],
)
def test_other_hosts_and_origins_are_refused(page, headers):
    with pytest.raises(Refused, match=r"^403"):
        fetch(page.address + "add", CLICK, **headers)
    assert not page.settled()["marks"]


def test_a_tunnel_may_come_out_on_another_port(page):
    assert b"<title>" in fetch(page.address, Host="localhost:9000", Origin="http://localhost:9000")


@pytest.mark.parametrize("name", ["../server.py", "%2e%2e/server.py", "job.yaml", "save", "_run", "state"])
def test_only_the_page_s_files_and_questions_are_served(page, name):
    with pytest.raises(Refused, match=r"^404"):
        fetch(page.address + name)


@pytest.mark.parametrize("view", [{"step": 0}, {"top": 500, "bottom": 600}, {"top": "x"}, {"date": 2}, {"mix": 99}])
def test_a_wrong_view_is_refused(page, view):
    with pytest.raises(Refused, match=r"^400 (That view|The request)"):
        page.picture("date", **{"date": 0, "mix": 0} | view)


@pytest.mark.parametrize("body", [b"[]", b"\xff", b"{", b'{"corners": []}'])
def test_a_wrong_command_is_refused(page, body):
    with pytest.raises(Refused, match=r"^400 The request is malformed"):
        fetch(page.address + "add", body)


def test_a_port_in_use_and_a_batch_are_explained(tmp_path):
    job = two_changes(tmp_path)
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(GeochangeError, match="another --port"):
        review(job, port=taken.getsockname()[1]).__enter__()
    job.write_text("pairs: [{name: a, before: before.tif, after: after.tif}]\noutput: {mask: '{name}.tif'}")
    with pytest.raises(GeochangeError, match="one of its masks"), review(job):
        pass
