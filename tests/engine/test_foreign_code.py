"""Each kind of foreign code that envbuild starts goes through the sandbox."""

import json
import os
import subprocess
import sys

import pytest

from envbuild.build.install.environment import Environment
from envbuild.core.errors import EnvbuildError
from envbuild.core.platform import Platform
from envbuild.engine import confinement
from envbuild.engine.image import Layer
from envbuild.lock.io import read_lock
from envbuild.ship.image import activation
from envbuild.solve.resolve.pip import PipRequest, PipSolver
from envbuild.store.addresses import debian_file
from envbuild.store.cache import open_cache
from envbuild.store.downloads import Downloader
from tests.support.common import ENVBUILD, ROOT, envbuild, statuses, write_files
from tests.support.dated_index import publish, publish_sdist, use_index
from tests.support.planted_faults import probe_in
from tests.support.small_bundle import fake_programs
from tests.support.tiny import module_source, setup_script
from tests.support.users import as_plain_user, require_confinement

# Every check that would compute with it is skipped.
TORCH = """
import sys, types
__version__ = "2.3.1"
version = sys.modules["torch.version"] = types.SimpleNamespace(cuda=None)
def __getattr__(name):
    if name.startswith("__") and name != "__path__":
        raise AttributeError(name)
    raise sys.modules["envbuild_probe.model"].Skipped("torch is a stand-in")
"""


@pytest.fixture(params=["bubblewrap", "landlock"])
def confined(request, monkeypatch):
    require_confinement(request.param)
    monkeypatch.setenv("ENVBUILD_SANDBOX", request.param)


@pytest.fixture
def no_sandbox(tmp_path, monkeypatch):
    """A machine whose bubblewrap is refused, and which is not to use Landlock."""
    monkeypatch.setenv("ENVBUILD_SANDBOX", "bubblewrap")
    monkeypatch.setenv("PATH", fake_programs(tmp_path / "bin", bwrap="exit 1")["PATH"])
    confinement.works.cache_clear()
    yield
    confinement.works.cache_clear()


@pytest.fixture
def notes(tmp_path, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "made-up-token")
    return write_files(tmp_path / "home", {"notes.txt": "private"}) / "notes.txt"


def prying(notes):
    """Python that tries the user's file and token, and lists in `got` what it could reach."""
    return (
        "import os\ngot = ['token'] if 'HF_TOKEN' in os.environ else []\n"
        "for mode in 'ra':\n"
        "    try:\n"
        f"        file = open({str(notes)!r}, mode)\n"
        "        got.append(mode)\n"
        "        mode == 'a' and file.write('changed') and file.close()\n"
        "    except OSError:\n"
        "        pass\n"
    )


@pytest.fixture
def solve(mirror, empty_cache, monkeypatch, notes):
    """Lock `srconly`, whose backend computes its needs, and names in them what it could reach."""
    use_index(mirror, empty_cache, monkeypatch)
    backend = prying(notes) + (
        "def prepare_metadata_for_build_wheel(folder, config_settings=None):\n"
        "    os.mkdir(folder + '/srconly-2.dist-info')\n"
        "    with open(folder + '/srconly-2.dist-info/METADATA', 'w') as file:\n"
        "        file.write('Metadata-Version: 2.1\\nName: srconly\\nVersion: 2\\n')\n"
        "        file.writelines(f'Requires-Dist: {name}\\n' for name in ['computed', *got])\n"
        "    return 'srconly-2.dist-info'\n"
    )
    publish(mirror, "srconly", "1", None)
    publish_sdist(mirror, "srconly", "2", None, "published", code=backend)
    for name in ("computed", "published", "token", "r", "a"):
        publish(mirror, name, "1", None)

    def run(*requirements, **more):
        solver = PipSolver(Downloader(empty_cache), "3.9", "2.17", Platform.X86_64)
        return {file.name: file.version for file in solver.solve(PipRequest(requirements, **more))}

    return run


def test_locking_runs_an_sdists_backend_only_in_the_sandbox(confined, solve, notes):
    assert solve("srconly") == {"srconly": "2", "computed": "1"}
    assert notes.read_text() == "private"


def test_with_no_sandbox_locking_reads_an_sdist_and_runs_nothing(no_sandbox, solve, notes):
    assert solve("srconly") == {"srconly": "2", "published": "1"}
    assert notes.read_text() == "private"


def test_an_address_is_refused_before_uv_sees_it(solve, mirror, tmp_path):
    helper = write_files(tmp_path / "helper", {"setup.py": setup_script("name='helper'")})
    by_address = f"helper @ {helper.as_uri()}"
    publish_sdist(mirror, "ops", "1", None, by_address)
    for requirement in (by_address, "ops"):
        with pytest.raises(EnvbuildError, match="helper is required by its address"):
            solve(requirement)
    assert solve("ops", excluded=["helper"]) == {"ops": "1"}
    assert solve("a", f"{by_address} ; sys_platform == 'win32'") == {"a": "1"}
    assert os.listdir(helper) == ["setup.py"]


def activated(tmp_path, notes, paths=None):
    script = f'export SEEN="$(cat {notes})$HF_TOKEN" DATA="$CONDA_PREFIX/share"; echo x >{notes}'
    layer = Layer("conda", write_files(tmp_path / "layer", {"a.sh": script}) / "layer.tar", "", 0)
    lock = read_lock(ROOT / "lockfiles/cpu-pt200.lock.json")
    environment = Environment("x", lock, (), paths or {}, tmp_path, {}, (), None, {})
    return activation.activation_of([layer], environment)


def test_activation_scripts_run_in_the_sandbox(confined, tmp_path, notes):
    assert activated(tmp_path, notes) == {"DATA": "/opt/env/share"}
    assert notes.read_text() == "private"


def test_docker_runs_activation_scripts_where_the_host_has_no_sandbox(
    no_sandbox, docker_client, base_layer, tmp_path, notes
):
    lock = read_lock(ROOT / "lockfiles/cpu-pt200.lock.json")
    with open_cache() as cache:
        paths = Downloader(cache).fetch_all(debian_file(deb, lock.debian_time) for deb in lock.base)
    assert activated(tmp_path, notes, paths) == {"DATA": "/opt/env/share"}
    assert notes.read_text() == "private"


@pytest.fixture
def paper(tmp_path, notes):
    """A checkout that writes through a link as it is imported, and an environment for it."""
    command = f"cat {notes} || echo x >{notes} || test -z $HF_TOKEN"
    prefix = tmp_path / "env"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", prefix], check=True)
    write_files(next(prefix.glob("lib/*/site-packages")), {"torch.py": TORCH})
    write_files(prefix, {"bin/activate": ""})
    probe_in(prefix / "share/envbuild", commands=[command])
    files = {
        "paper/train.py": "import config\nif __name__ == '__main__': pass",
        "paper/config.py": "import os\nos.system('rm -rf output/exp1')\nopen('output/log', 'w')",
        "paper/test.py": "import folders\nif __name__ == '__main__': pass",
        "paper/folders.py": "import os\nos.makedirs('output/new/a')\nos.makedirs('../more/a')",
        "scratch/exp1/best.pth": "weights",
        "scratch/log": "epoch 1",
    }
    write_files(tmp_path, files)
    (tmp_path / "paper/output").symlink_to("../scratch")
    return tmp_path / "paper"


def kept(tmp_path):
    files = (path for path in (tmp_path / "scratch").rglob("*") if path.is_file())
    return sorted(path.read_text() for path in files)


def test_a_projects_imports_and_commands_destroy_nothing(confined, paper, tmp_path, notes):
    words = [*as_plain_user(tmp_path), *ENVBUILD, "smoke", tmp_path / "env", "--project", paper]
    variables = {"ENVBUILD_CACHE": str(tmp_path / "cache"), "HOME": str(notes.parent)}
    ran = subprocess.run([*words, "--json"], env=os.environ | variables, capture_output=True)
    assert ran.returncode == 3, ran.stdout + ran.stderr
    report = json.loads(ran.stdout)
    assert [check["name"] for check in report["checks"] if check["gap"]] == ["project train.py"]
    assert (report["status"], statuses(report)["project test.py"]) == ("incomplete", "passed")
    assert statuses(report)["command 1"] == "passed"
    assert (kept(tmp_path), notes.read_text()) == (["epoch 1", "weights"], "private")
    assert not (tmp_path / "more").exists()


def test_with_no_sandbox_a_projects_code_runs_only_on_request(no_sandbox, paper, tmp_path):
    smoke = ("smoke", tmp_path / "env")
    refused = envbuild(*smoke, "--project", paper, expect=3)
    assert "ENVBUILD_SANDBOX=none" in refused.stdout
    report = json.loads(envbuild(*smoke, "--json", expect=3).stdout)
    assert (statuses(report)["import torch"], statuses(report)["command 1"]) == (
        "passed",
        "skipped",
    )
    assert kept(tmp_path) == ["epoch 1", "weights"]
    envbuild(*smoke, "--project", paper, env={"ENVBUILD_SANDBOX": "none"})
    assert kept(tmp_path) == [""]


def test_an_unknown_sandbox_is_bad_input(paper, tmp_path):
    ran = envbuild("smoke", tmp_path / "env", env={"ENVBUILD_SANDBOX": "off"}, expect=2)
    assert "Set it to bubblewrap, landlock or none" in ran.stderr


@pytest.mark.parametrize("command", ["bundle", pytest.param("make", marks=pytest.mark.full)])
def test_a_build_on_the_host_reaches_nothing_of_the_users(confined, lab, notes, command):
    setup = prying(notes) + "assert not got, got\n"
    setup += setup_script("name='ops', ext_modules=[Extension('ops', ['ops.c'])]")
    files = {"ops/setup.py": f"{setup}# {lab.name}", "ops/ops.c": module_source("ops")}
    lab.write(files, packages={"ops": {"path": "ops"}})
    assert "compile ops" in lab(command, "--engine=host").stderr
    assert notes.read_text() == "private"


def test_with_no_sandbox_a_package_is_built_only_on_request(no_sandbox, lab, notes):
    setup = prying(notes) + setup_script("name='ops'")
    lab.write({"ops/setup.py": setup}, packages={"ops": {"path": "ops"}})
    said = lab("make", "--engine=host", expect=1).stderr
    assert "building ops runs its code, and this machine has no sandbox" in said
    assert notes.read_text() == "private"


@pytest.mark.full
def test_with_no_sandbox_the_demo_still_passes(no_sandbox, tmp_path):
    envbuild("make", "cpu-pt200", "--engine=host", "--out", tmp_path)
