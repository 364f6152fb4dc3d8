import http.server
import re
import threading
from types import SimpleNamespace

import pytest

from tests.builders import stripes, training_frame, write_raster


@pytest.fixture
def small(tmp_path):
    """A four-band scene of three distinct stripes, its training polygons, and a name for the map."""
    array, truth = stripes()
    training_frame().to_file(tmp_path / "training.gpkg")
    return SimpleNamespace(
        array=array,
        truth=truth,
        image=write_raster(tmp_path / "image.tif", array),
        training=tmp_path / "training.gpkg",
        map=tmp_path / "map.tif",
    )


@pytest.fixture
def server(tmp_path):
    """Serves the test's folder by ranges, and fails for the second half of any file whose name starts with 'flaky'."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            path = tmp_path / self.path.partition("?")[0].lstrip("/")
            if not path.is_file():
                return self.send_error(404)
            content = path.read_bytes()
            first, last = map(int, re.findall(r"\d+", self.headers.get("Range", f"0-{len(content)}")))
            if path.name.startswith("flaky") and first > len(content) * 0.6:
                return self.send_error(500)
            part = content[first : last + 1]
            self.send_response(206 if "Range" in self.headers else 200)
            self.send_header("Content-Length", str(len(part)))
            self.send_header("Content-Range", f"bytes {first}-{first + len(part) - 1}/{len(content)}")
            self.end_headers()
            if self.command == "GET":
                sent.append(len(part))
                self.wfile.write(part)
            return None

        do_HEAD = do_GET

        def log_message(self, *_):
            pass

    sent = []
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as running:
        threading.Thread(target=running.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://127.0.0.1:{running.server_port}", sent
        running.shutdown()
