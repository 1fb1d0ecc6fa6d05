"""Data sets of many files, pinned by one digest."""

import hashlib
import shutil
import tarfile
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from kevbench.errors import InputError
from kevbench.io import download, download_folder
from kevbench.protocol.pinned import local_paths
from kevbench.specs.method import MethodSpec

CONTENTS = {"a/GRB 1+2.json": b"one", "b.json": b"two"}
PATH = "owner/repo/c0ffee/data"


class Handler(SimpleHTTPRequestHandler):
    def log_request(self, code="-", size="-"):
        self.server.requests.append(self.path)


@pytest.fixture
def host(tmp_path, monkeypatch):
    """Serves a mirror, and stands in for the host of archives."""
    served = tmp_path / "served"
    for name, content in {**CONTENTS, "unlisted.json": b"three"}.items():
        (served / PATH / name).parent.mkdir(parents=True, exist_ok=True)
        (served / PATH / name).write_bytes(content)
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=served)) as server:
        server.requests = []
        server.folder = served
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("KEVBENCH_CACHE", str(tmp_path / "cache"))
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        monkeypatch.delenv("KEVBENCH_MIRROR", raising=False)
        monkeypatch.setattr(download_folder, "GITHUB_ARCHIVES", server.url)
        monkeypatch.setattr(download, "PAUSES_S", (0,))
        yield server
        server.shutdown()


@pytest.fixture
def spec(tmp_path):
    (tmp_path / "members.txt").write_text("\n".join(CONTENTS))
    listing = "".join(f"{hashlib.sha256(data).hexdigest()}  {name}\n" for name, data in CONTENTS.items())
    pin = {"path": PATH, "members": "members.txt", "sha256": hashlib.sha256(listing.encode()).hexdigest()}
    return MethodSpec(name="m", estimator="a:B", folder=tmp_path, files={"data": pin})


def write_archive(host, level=9):
    path = host.folder / "owner/repo/tar.gz/c0ffee"
    path.parent.mkdir(exist_ok=True)
    with tarfile.open(path, "w:gz", compresslevel=level) as tar:
        tar.add(host.folder / "owner/repo/c0ffee", "repo-c0ffee")
    return path


def fetched(spec):
    folder = local_paths(spec)["data"]
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*.*")}


def test_one_request_gets_all_members_and_a_damaged_cache_is_mended(host, spec):
    write_archive(host)
    assert fetched(spec) == CONTENTS
    (local_paths(spec)["data"] / "b.json").write_bytes(b"damaged")
    assert host.requests == ["/owner/repo/tar.gz/c0ffee"]
    write_archive(host, level=1)
    assert fetched(spec) == CONTENTS


@pytest.mark.parametrize("source", ["archive", "url", "folder"])
def test_a_changed_or_missing_member_is_refused_until_it_is_restored(host, spec, source, monkeypatch):
    if source != "archive":
        monkeypatch.setenv("KEVBENCH_MIRROR", host.url if source == "url" else str(host.folder))
    member = host.folder / PATH / "b.json"
    member.write_bytes(b"changed")
    write_archive(host)
    with pytest.raises(InputError, match="sha256 should be"):
        local_paths(spec)
    member.unlink()
    write_archive(host)
    with pytest.raises(InputError, match=r"b\.json"):
        local_paths(spec)
    member.write_bytes(b"two")
    write_archive(host)
    assert fetched(spec) == CONTENTS


def test_an_archive_that_is_cut_short_is_refused(host, spec):
    archive = write_archive(host)
    archive.write_bytes(archive.read_bytes()[:-60])
    with pytest.raises(InputError, match="not a whole tar archive"):
        local_paths(spec)


def test_a_folder_beside_the_toml_is_checked_in_place(host, spec, tmp_path):
    shutil.copytree(host.folder / PATH, tmp_path / PATH)
    assert local_paths(spec)["data"] == tmp_path / PATH
    (tmp_path / PATH / "b.json").write_bytes(b"changed")
    with pytest.raises(InputError, match="its TOML pins"):
        local_paths(spec)
    (tmp_path / "members.txt").write_text("../b.json")
    with pytest.raises(InputError, match="outside its folder"):
        local_paths(spec)
    assert not host.requests
