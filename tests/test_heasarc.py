"""`compact-nustar` against an unreliable archive on loopback."""

import gzip
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pandas as pd
import pytest
from helpers import task_data, write_observation

from kevbench import InputError
from kevbench.io import download as downloads
from kevbench.tracks.compact.nustar import EXAMPLE

LIST = "ObsID;Object;Label\n10101010001;Obj 1;pulsar\n10101010002;obj1;Pulsar\n20202020001;Obj 2;black hole\n"


class Archive(BaseHTTPRequestHandler):
    """Refuses each file's first request, and breaks off the second."""

    def do_GET(self):
        self.server.asked.append((self.path, self.headers["Range"]))
        attempt = sum(path == self.path for path, _ in self.server.asked)
        if (content := self.server.files.get(self.path)) is None or attempt <= self.server.refusals:
            return self.send_error(404 if content is None else 503)
        start = int(self.headers.get("Range", "bytes=0-")[6:-1])
        self.send_response(206 if start else 200)
        self.send_header("Content-Length", len(content) - start)
        self.send_header("Content-Encoding", "gzip")
        self.end_headers()
        return self.wfile.write(content[start : 70_000 if attempt == 2 else None])

    def log_message(self, *_):
        pass


@pytest.fixture
def archive(tmp_path, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Archive) as server:
        server.asked, server.files, server.refusals = [], {}, 1
        for seed, path in enumerate(
            [
                "01/1/10101010001/event_cl/nu10101010001A",
                "01/1/10101010002/event_cl/nu10101010002B",
                "02/2/20202020001/event_cl/nu20202020001A",
            ]
        ):
            content = write_observation(tmp_path / f"{seed}.evt", "pulsar", seed).read_bytes()
            server.files[f"/{path}01_cl.evt.gz"] = gzip.compress(content, 1)
        monkeypatch.setenv("KEVBENCH_HEASARC", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("KEVBENCH_CACHE", str(tmp_path / "cache"))
        monkeypatch.setattr(downloads, "PAUSES_S", (0, 0, 0))
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def build(folder, text):
    (folder / "list.csv").write_text(text)
    return task_data("compact-nustar", observations=str(folder / "list.csv"))


def test_downloads_are_retried_resumed_and_cached_and_missing_ones_reported(archive, tmp_path, capsys):
    samples = build(tmp_path, LIST).samples
    assert samples.groupby("group")["id"].agg(lambda ids: ids.str[:12].nunique()).tolist() == [2, 1]
    assert capsys.readouterr().err.count("the archive does not have it") == 3
    for path, content in archive.files.items():
        assert (tmp_path / "cache/nustar" / path.rpartition("/")[2]).read_bytes() == content
        assert [span is not None for asked, span in archive.asked if asked == path] == [False, False, True]
    archive.asked.clear()
    build(tmp_path, LIST)
    assert not archive.files.keys() & dict(archive.asked)


def test_an_archive_that_stays_down_is_an_error_and_not_a_smaller_task(archive, tmp_path):
    archive.refusals = 99
    with pytest.raises(InputError, match="HTTP status 503"):
        build(tmp_path, LIST)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (LIST + "../../x;a;b", "not an ObsID"),
        (LIST + "10101010001;Obj 3;pulsar", "listed twice"),
        (LIST + "10101010003;Obj 2;pulsar", "two labels"),
        (EXAMPLE.read_text(), "it has no ObsID"),
    ],
    ids=["path", "twice", "labels", "example"],
)
def test_a_faulty_list_is_refused_before_any_download(archive, text, message, tmp_path):
    with pytest.raises(InputError, match=message):
        build(tmp_path, text)
    assert not archive.asked


def test_the_example_has_the_papers_targets():
    assert pd.read_csv(EXAMPLE, comment="#")["label"].value_counts().to_dict() == {
        "pulsar": 11,
        "black-hole": 10,
    }
