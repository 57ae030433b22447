"""`run` says which assets it linked, from what it finds on disk afterwards."""

from types import SimpleNamespace

from envbuild.core.events import Notice, listening
from envbuild.engine.protocol import Launcher
from envbuild.run.assets import link_assets
from tests.support.common import write_files

PREFIX = "/opt/env"


def link(project, script):
    files = [SimpleNamespace(path=name, size=7) for name in ("new.pth", "mine.pth", "same.pth")]
    lock = SimpleNamespace(assets=[SimpleNamespace(kind="url", files=files)])
    words = ["sh", "-c", script, project]
    events = []
    with listening(events.append):
        link_assets(lock, project, Launcher(words, words, ["/"]), PREFIX, {"PATH": "/usr/bin:/bin"})
    return events


def test_a_new_link_is_noted_and_another_file_is_warned_of(tmp_path):
    write_files(tmp_path, {"mine.pth": "other weights", "same.pth": "weights"})
    assert link(tmp_path, f'ln -s {PREFIX}/share/envbuild/assets/files/new.pth "$0"') == [
        Notice(f"{tmp_path}/mine.pth is not the locked asset, and is left as it is", warning=True),
        Notice(f"linked {tmp_path}/new.pth"),
    ]


def test_a_failure_to_link_is_a_warning(tmp_path):
    [notice] = link(tmp_path, "echo read-only >&2; exit 1")
    assert notice.warning and "read-only" in notice.text
