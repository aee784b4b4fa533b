"""The default source, against a loopback server that stands in for the hub."""

import hashlib
import http.server
import os
import shutil
import socket
import threading

import numpy as np
import pytest
from huggingface_hub import constants

from barlow.core.errors import BarlowError
from barlow.images.ingest import ingest
from barlow.images.locate import _PARQUET_FILES, locate
from tests.pictures import settings_with, write_classes

PINNED = "/datasets/uoft-cs/cifar10/resolve/0b2714987fa478483af9968de7c934580d0bb9a2"


class Hub(http.server.BaseHTTPRequestHandler):
    """Each file's content is its own path."""

    def do_HEAD(self):
        self.server.requests.append(self.path)
        self.send_response(200)
        self.send_header("ETag", f'"{hashlib.sha256(self.path.encode()).hexdigest()}"')
        self.send_header("X-Repo-Commit", "0" * 40)
        self.send_header("Content-Length", str(len(self.path)))
        self.end_headers()

    def do_GET(self):
        self.do_HEAD()
        self.wfile.write(self.server.spoil(self.path.encode()))

    def log_message(self, *_):
        pass


def point_at(monkeypatch, port):
    template = f"http://127.0.0.1:{port}" + "/{repo_id}/resolve/{revision}/{filename}"
    monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
    monkeypatch.setattr("time.sleep", lambda _: None)  # between the hub client's retries


@pytest.fixture
def hub(monkeypatch):
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.requests, server.spoil = [], lambda content: content
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        point_at(monkeypatch, server.server_port)
        for name in _PARQUET_FILES:
            checksum = hashlib.sha256(f"{PINNED}/plain_text/{name}".encode()).hexdigest()
            monkeypatch.setitem(_PARQUET_FILES, name, checksum)
        yield server
        server.shutdown()


def test_it_is_downloaded_once(hub, tmp_path):
    paths = locate("cifar10", tmp_path)
    assert [path.read_text() for path in paths] == [
        f"{PINNED}/plain_text/{split}-00000-of-00001.parquet" for split in ("train", "test")
    ]
    hub.requests.clear()
    assert locate("cifar10", tmp_path) == paths
    assert hub.requests == []


@pytest.mark.parametrize("spoil", [lambda content: b"", lambda content: content.upper()])
def test_a_bad_download_gets_no_name_and_the_next_run_recovers(hub, tmp_path, spoil):
    whole, hub.spoil = hub.spoil, spoil
    with pytest.raises(BarlowError, match="Could not download"):
        locate("cifar10", tmp_path)
    assert not list((tmp_path / "data/01_raw").glob("*.parquet"))
    hub.spoil = whole
    assert locate("cifar10", tmp_path)[0].read_text().startswith("/datasets")


def test_other_content_is_refused_although_the_server_vouches_for_it(hub, tmp_path, monkeypatch):
    monkeypatch.setitem(_PARQUET_FILES, "test-00000-of-00001.parquet", "0" * 64)
    with pytest.raises(BarlowError, match=r"test-.*parquet arrived with the wrong checksum"):
        locate("cifar10", tmp_path)
    assert not list(tmp_path.rglob("test-*.parquet"))


def test_offline_it_says_where_to_put_which_file(monkeypatch, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as closed:
        point_at(monkeypatch, closed.getsockname()[1])
    with pytest.raises(
        BarlowError, match=r"(?s)data/01_raw.*cifar-10-python\.tar\.gz.*demo` runs offline"
    ):
        locate("cifar10", tmp_path)


def test_other_data_under_its_name_is_refused(hub, tmp_path):
    write_classes(tmp_path / "data/01_raw/cifar10")
    with pytest.raises(BarlowError, match="is not CIFAR-10: it has 30 training and 0 test"):
        ingest(settings_with().data, 0, tmp_path)
    assert hub.requests == []


@pytest.mark.skipif(
    "BARLOW_TEST_CIFAR10" not in os.environ, reason="BARLOW_TEST_CIFAR10 names no archive"
)
def test_real_cifar10(hub, tmp_path):
    (tmp_path / "data/01_raw").mkdir(parents=True)
    shutil.copy(os.environ["BARLOW_TEST_CIFAR10"], tmp_path / "data/01_raw")
    images = ingest(settings_with().data, 0, tmp_path)
    assert images.train.classes[:2] == ["airplane", "automobile"]
    assert images.test.pixels.shape == (10_000, 32, 32, 3)
    published_means = [125.3, 123.0, 113.9]
    np.testing.assert_allclose(images.train.pixels.mean((0, 1, 2)), published_means, atol=0.5)
