"""Downloads and `compact-nustar`, against an unreliable archive on loopback."""

import gzip
import hashlib
import threading
import time
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pandas as pd
import pytest
from helpers import task_data, write_observation

from kevbench import InputError
from kevbench.io import download as downloads
from kevbench.specs.task import PinnedFile
from kevbench.tracks.compact.nustar import EXAMPLE

LIST = "ObsID;Object;Label\n10101010001;Obj 1;pulsar\n10101010002;obj1;Pulsar\n20202020001;Obj 2;black hole\n"


class Archive(BaseHTTPRequestHandler):
    """Gives its scripted replies. Then it refuses each file's first request, and breaks off the second."""

    def do_GET(self):
        if self.server.script:
            status, headers, body = self.server.script.pop(0)
            self.send_response(status)
            for header in headers.items():
                self.send_header(*header)
            self.end_headers()
            return self.wfile.write(body)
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
        vars(server).update(asked=[], files={}, refusals=1, script=[], pauses=[])
        for seed, path in enumerate(
            [
                "01/1/10101010001/event_cl/nu10101010001A",
                "01/1/10101010002/event_cl/nu10101010002B",
                "02/2/20202020001/event_cl/nu20202020001A",
            ]
        ):
            content = write_observation(tmp_path / f"{seed}.evt", "pulsar", seed).read_bytes()
            server.files[f"/{path}01_cl.evt.gz"] = gzip.compress(content, 1)
        for name in ("KEVBENCH_HEASARC", "KEVBENCH_MIRROR"):
            monkeypatch.setenv(name, f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("KEVBENCH_CACHE", str(tmp_path / "cache"))
        monkeypatch.setattr(downloads, "time", SimpleNamespace(sleep=server.pauses.append))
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


PINNED = PinnedFile(path="a/data.txt", sha256=hashlib.sha256(b"1 2 3").hexdigest())
NOT_DATA = [(202, {}, b""), (200, {}, b""), (200, {"Content-Type": "text/html"}, b"<p>Back soon</p>")]


@pytest.mark.parametrize("reply", [*NOT_DATA, (200, {}, gzip.compress(b"SIMPLE" * 99)[:-4])])
def test_a_reply_that_is_not_the_data_is_never_cached(archive, reply, tmp_path):
    for get in (lambda: build(tmp_path, LIST), lambda: downloads.fetch(PINNED)):
        archive.script = [reply] * 4
        with pytest.raises(InputError, match="Could not download"):
            get()
    assert not list((tmp_path / "cache").rglob("*.*"))
    archive.script = [reply, (200, {}, b"1 2 3")]
    assert downloads.fetch(PINNED).read_text() == "1 2 3"


def test_an_empty_file_in_the_cache_is_replaced(archive, tmp_path):
    (tmp_path / "cache/nustar").mkdir(parents=True)
    (tmp_path / "cache/nustar/nu20202020001A01_cl.evt.gz").touch()
    assert build(tmp_path, LIST).samples["group"].nunique() == 2


def test_retry_after_is_honoured_in_seconds_or_as_a_date(archive):
    waits = {429: "20", 503: formatdate(time.time() + 100, usegmt=True), 202: "soon"}
    archive.script = [(status, {"Retry-After": wait}, b"") for status, wait in waits.items()]
    archive.script.append((200, {"Content-Encoding": "gzip"}, gzip.compress(b"1 2 3")))
    assert downloads.fetch(PINNED).name == f"{PINNED.sha256[:12]}-data.txt"
    assert archive.pauses == [20, pytest.approx(100, abs=10), downloads.PAUSES_S[2]]


def test_a_long_retry_after_is_reported_and_not_waited_for(archive):
    archive.script = [(429, {"Retry-After": "3600"}, b"")]
    with pytest.raises(InputError, match="again in 3600 s"):
        downloads.fetch(PINNED)
    assert not archive.pauses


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
