"""The refresh script, against an index and a channel on the loopback interface."""

import io
import os
import random
import re
import subprocess
import sys
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from envbuild.knowledge.compat.builds import builds
from tests.support.common import ROOT
from tests.support.recipes import verdict

pytestmark = pytest.mark.heavy

TABLE = Path("table.yaml")
OLD = "format: 1\ntorch:\n- {torch: 8.0.0, source: pypi, cuda: 12.1, python: 3.10, code: sm_80}\n"
BULK = 3 << 20


class Handler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self._answer()

    def do_GET(self):
        body = self._answer()
        self.server.sent += len(body)
        self.wfile.write(body)

    def _answer(self):
        body = self.server.files.get(self.path)
        part = self.server.ranges and re.match(r"bytes=(\d+)-(\d+)", self.headers.get("Range", ""))
        self.send_response(404 if body is None else 206 if part else 200)
        if body and part:
            self.send_header("Content-Range", f"bytes {part[1]}-{part[2]}/{len(body)}")
            body = body[int(part[1]) : int(part[2]) + 1]
        self.send_header("Content-Type", "text/html")
        self.send_header("Content-Length", str(len(body or b"")))
        self.end_headers()
        return body or b""

    def log_message(self, *_):
        pass


class Mirror(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.files = {f"/simple/{name}/": b"" for name in ("torch", "torchvision", "torchaudio")}
        self.ranges, self.sent = True, 0

    def handle_error(self, *_):
        """A client may hang up on a file that it did not want whole."""

    def wheel(self, stem, members, attributes=""):
        content = io.BytesIO()
        with zipfile.ZipFile(content, "w") as archive:
            for name, data in members.items():
                archive.writestr(name, data)
        self.files[f"/{stem}.whl"] = content.getvalue()
        link = f'<a href="/{stem}.whl" {attributes}>{stem}.whl</a>'
        self.files[f"/simple/{stem.split('-')[0]}/"] += link.encode()

    def torch(self, version, minor, platform="manylinux_2_28_x86_64", attributes="", bulk=0):
        members = {
            "torch/version.py": "cuda: Optional[str] = '12.8'\n",
            "torch/lib/libtorch_cuda.so": random.Random(0).randbytes(bulk),
            "torch/lib/libtorch_python.so": b"\0sm_75\0sm_80 sm_90 compute_90\0",
        }
        self.wheel(f"torch-{version}-cp3{minor}-cp3{minor}-{platform}", members, attributes)

    def companion(self, name, version, needs, tag="cp311-cp311"):
        metadata = {f"{name}-{version}.dist-info/METADATA": f"Requires-Dist: {needs}\n"}
        self.wheel(f"{name}-{version}-{tag}-manylinux_2_28_x86_64", metadata)

    def refresh(self, *arguments, expect=0):
        url = f"http://me:hunter2@127.0.0.1:{self.server_port}"
        script = ROOT / "scripts/refresh_torch_table.py"
        result = subprocess.run(
            [sys.executable, script, *arguments, "--table", TABLE],
            capture_output=True,
            text=True,
            env={
                **{name: value for name, value in os.environ.items() if name.startswith("PYTHON")},
                "HOME": os.getcwd(),
                "PIP_CONFIG_FILE": os.devnull,
                "PIP_INDEX_URL": f"{url}/simple",
            },
        )
        assert result.returncode == expect, result.stderr
        assert "Traceback" not in result.stderr
        assert "hunter2" not in result.stderr
        return result.stderr


@pytest.fixture
def mirror():
    with Mirror() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        TABLE.write_text(OLD)
        yield server
        server.shutdown()


def test_rows_are_read_from_parts_of_the_wheels(mirror, own_table):
    mirror.torch("9.0.0", 11, bulk=BULK)
    mirror.torch("9.0.0", 12)
    mirror.torch("9.0.0", 14)
    mirror.torch("9.1.0", 11, "manylinux1_x86_64")
    for ignored in ("9.2.0rc1", "9.2.0+cpu", "1.8.0"):
        mirror.torch(ignored, 11)
    mirror.torch("9.3.0", 11, attributes="data-yanked")
    mirror.torch("9.4.0", 11, "manylinux_2_28_aarch64")
    mirror.companion("torchvision", "1.0.0", "torch (==9.0.0)")
    mirror.companion("torchvision", "1.1.0", "torch>=9.0", "py3-none")
    mirror.companion("torchaudio", "9.1.0", "numpy")
    mirror.refresh("pypi")
    assert mirror.sent < BULK / 4
    own_table(TABLE.read_text())
    first, second = (build for build in builds() if build.source == "pypi" and build.torch > "7")
    assert (first.torch, first.cuda, first.python) == ("9.0.0", "12.8", "3.11-3.12 3.14")
    assert (first.glibc, second.glibc, first.code) == ("2.28", "2.17", "sm_80 sm_90 compute_90")
    assert first.offers == {"torchvision": {"1.1.0": "3-", "1.0.0": "3.11"}}
    assert second.offers == {"torchvision": {"1.1.0": "3-"}, "torchaudio": {"9.1.0": "3.11"}}
    assert verdict("torch: 9.0\ngpus: H100\ntorchvision:").findings == []


def test_one_release_is_added_to_the_shipped_table_and_no_other_line_changes(mirror):
    before = (ROOT / "envbuild/knowledge/compat/data/torch-pypi.yaml").read_text()
    TABLE.write_text(before)
    mirror.torch("9.0.0", 11)
    mirror.torch("9.1.0", 11)
    mirror.refresh("pypi", "9.0.0")
    assert TABLE.read_text().removeprefix(before) == (
        "- {torch: 9.0.0, source: pypi, cuda: 12.8, python: 3.11, glibc: 2.28, "
        "code: sm_80 sm_90 compute_90}\n"
    )


FAULTS = {
    "ignores Range": lambda mirror: setattr(mirror, "ranges", False),
    "404": lambda mirror: mirror.files.pop("/simple/torchaudio/"),
    "is damaged": lambda mirror: mirror.files.update(
        {name: b"no zip" * 9 for name in mirror.files if name.endswith(".whl")}
    ),
    "torch/version.py": lambda mirror: mirror.wheel(
        "torch-9.1.0-cp311-cp311-linux_x86_64", {"a": ""}
    ),
    "offers no build": lambda mirror: mirror.files.update({"/simple/torch/": b""}),
}


@pytest.mark.parametrize("message", FAULTS)
def test_a_fault_leaves_the_table_as_it_was(mirror, message):
    mirror.torch("9.0.0", 11)
    FAULTS[message](mirror)
    assert message in mirror.refresh("pypi", expect=1)
    assert TABLE.read_text() == OLD


def test_bad_requests(mirror):
    assert "no Linux wheel of torch 7.7.7" in mirror.refresh("pypi", "7.7.7", expect=1)
    assert TABLE.read_text() == OLD
    TABLE.write_text("cuda: cpu\n")
    assert "no table of torch builds" in mirror.refresh("pypi", expect=1)
