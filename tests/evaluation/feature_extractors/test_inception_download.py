import hashlib
import http.server
import io
import tarfile
import threading
import types
from pathlib import Path

import numpy as np
import pytest

from probgan_tf.errors import FeatureError
from probgan_tf.evaluation.feature_extractors import inception_download
from probgan_tf.evaluation.feature_extractors.inception_download import (
    GRAPH_NAME,
    read_inception_graph,
)

GRAPH = np.random.default_rng(0).bytes(50_000)


def make_archive(graph, member_name=GRAPH_NAME):
    buffer, member = io.BytesIO(), tarfile.TarInfo(member_name)
    member.size = len(graph)
    with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
        archive.addfile(member, io.BytesIO(graph))
    return buffer.getvalue()


@pytest.fixture
def server(monkeypatch):
    """Serves `GRAPH` as the official archive on localhost. Yields the server's mutable state."""
    state = types.SimpleNamespace(
        status=200, body=make_archive(GRAPH), max_sent_bytes=None, request_count=0
    )

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            state.request_count += 1
            self.send_response(state.status)
            self.send_header("Content-Length", str(len(state.body)))
            self.end_headers()
            self.wfile.write(state.body[: state.max_sent_bytes])

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as http_server:
        threading.Thread(target=http_server.serve_forever, args=(0.01,)).start()
        url = f"http://127.0.0.1:{http_server.server_port}/inception.tgz"
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(inception_download, "URL", url)
        monkeypatch.setattr(inception_download, "SHA256", hashlib.sha256(GRAPH).hexdigest())
        yield state
        http_server.shutdown()


def test_graph_is_downloaded_only_if_cache_is_missing_or_corrupt(server):
    for _ in range(2):
        assert (read_inception_graph(None), server.request_count) == (GRAPH, 1)
    next(Path(".cache").rglob("*.pb")).write_bytes(GRAPH[:-1])
    assert (read_inception_graph(None), server.request_count) == (GRAPH, 2)


@pytest.mark.parametrize(
    ("server_state", "expected_cause"),
    [
        ({"max_sent_bytes": 20_000}, "truncated"),
        ({"body": make_archive(GRAPH[::-1])}, "SHA-256"),
        ({"body": make_archive(GRAPH, "other.pb")}, "archive"),
        ({"body": b"<html>Sign in</html>"}, "archive"),
        ({"status": 404}, "404"),
    ],
    ids=["truncated", "wrong_checksum", "missing_member", "html_page", "not_found"],
)
def test_failed_download_is_reported_and_not_cached(server_state, expected_cause, server):
    vars(server).update(server_state)
    expected_message = f"(?s){expected_cause}.*`feature_weights`.*inception_torchvision"
    with pytest.raises(FeatureError, match=expected_message):
        read_inception_graph(None)
    assert not list(Path().iterdir())


def test_local_archive_or_graph_is_verified_without_download(server):
    path = Path("local_copy")
    for content in (make_archive(GRAPH), GRAPH):
        path.write_bytes(content)
        assert read_inception_graph(path) == GRAPH
    path.write_bytes(GRAPH[:-1])
    with pytest.raises(FeatureError, match="local_copy"):
        read_inception_graph(path)
    assert server.request_count == 0
