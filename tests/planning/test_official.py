"""The download of official weights, from a server of our own."""

import io
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
import torch

from sweep.planning import official
from tests.support import cli, write

torch.save(torch.arange(100_000), content := io.BytesIO())
WEIGHTS, PAGE = content.getvalue(), b"<html>Please log in</html>"


@pytest.fixture
def answers(tmp_path, monkeypatch):
    """What the server sends next: the bytes, and the length that it announces."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            body, length = queue.pop(0)
            self.send_response(200)
            self.send_header("Content-Length", str(length))
            self.end_headers()
            self.wfile.write(body)

    queue = []
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        monkeypatch.setattr(official, "ADDRESS", f"http://127.0.0.1:{server.server_port}/")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setenv("CA_SWEEP_CACHE", str(tmp_path))
        yield queue
        server.shutdown()


def test_broken_download_is_tried_again_and_a_good_one_is_fetched_once(answers, tmp_path, capsys):
    write(tmp_path / "weights/yolo11n.pt", PAGE)
    answers += [(WEIGHTS[:5000], len(WEIGHTS)), (WEIGHTS, len(WEIGHTS))]
    assert official.official_weights("yolo11n").read_bytes() == WEIGHTS
    assert "100%" in capsys.readouterr().err
    assert official.official_weights("yolo11n").read_bytes() == WEIGHTS


def test_proxys_page_is_never_kept(answers, tiny, tmp_path, monkeypatch):
    monkeypatch.setattr(official, "RETRIES", 0)
    answers.append((PAGE, len(PAGE)))
    assert "perhaps a proxy's page" in cli("plan", tiny, "--pretrained", status=2).stderr
    assert not [*(tmp_path / "weights").iterdir()]
