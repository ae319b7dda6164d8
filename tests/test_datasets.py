import gzip
import hashlib
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest

from fastnn import datasets

TEXT = b"7 " + b"-1 " * 255 + b"1\n" + b"3 " + b"0 " * 256 + b"\n"


@pytest.fixture
def server(tmp_path, monkeypatch):
    """Serves two small files on loopback, in place of the real ones."""
    site = tmp_path / "site"
    site.mkdir()
    for name in datasets.USPS_SHA256:
        (site / name).write_bytes(gzip.compress(TEXT))
        monkeypatch.setitem(datasets.USPS_SHA256, name, hashlib.sha256(TEXT).hexdigest())
    server = ThreadingHTTPServer(
        ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=site)
    )
    threading.Thread(target=server.serve_forever, args=(0.01,)).start()
    monkeypatch.setattr(datasets, "USPS_URL", f"http://127.0.0.1:{server.server_port}/")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setenv("FASTNN_DATA", str(tmp_path / "data"))
    yield server
    stop(server)


def stop(server):
    server.shutdown()
    server.server_close()


def test_downloads_once(server):
    X, y, _, _ = datasets.fetch_usps()
    assert (y.tolist(), X[0, 0], X[0, -1], X[1, 0]) == ([7, 3], 0, 1, 0.5)
    stop(server)
    np.testing.assert_array_equal(datasets.fetch_usps()[2], X)


def test_offline_says_where_to_put_the_files(server, tmp_path):
    stop(server)
    with pytest.raises(
        OSError, match=f"Put zip.train.gz and zip.test.gz .* in {tmp_path}/data/usps"
    ):
        datasets.fetch_usps()


@pytest.mark.parametrize(
    "content", [b"<html>", gzip.compress(TEXT)[:-9], gzip.compress(TEXT[2:])], ids=len
)
def test_a_damaged_download_is_not_kept(server, tmp_path, content):
    (tmp_path / "site" / "zip.train.gz").write_bytes(content)
    with pytest.raises(OSError, match="damaged"):
        datasets.fetch_usps()
    assert not list(tmp_path.glob("data/usps/*"))


def test_the_real_files(usps):
    X, y, X_test, y_test = usps
    assert (X.shape, X_test.shape, X.min(), X.max()) == ((7291, 256), (2007, 256), 0, 1)
    assert (np.sum(y == 2), np.sum(y_test == 2)) == (731, 198)
