"""What `run` makes of options, variables and folders, before anything starts."""

import json
import os
import socket
from pathlib import Path

import pytest

from envbuild.core.errors import InputError
from envbuild.core.events import listening
from envbuild.engine.protocol import Port
from envbuild.lock.io import read_lock
from envbuild.run import network
from envbuild.run.folders import default_out, nearest_recipe, project_roots, refuse_home
from envbuild.run.mentions import mentioned_names
from envbuild.run.pip_layer import PipLayer
from envbuild.run.variables import given_variables, inherited_variables
from envbuild.ship.cluster.devcontainer import devcontainer
from tests.run.servers import free_port
from tests.support.common import write_files
from tests.support.tiny import LOCK


@pytest.fixture
def said():
    lines = []
    with listening(lambda event: lines.append(event.text)):
        yield lines


@pytest.mark.parametrize(
    ("name", "value", "fate"),
    [
        ("WANDB_MODE", "offline", "passed"),
        ("TOKENIZERS_PARALLELISM", "false", "passed"),
        ("CUDA_LAUNCH_BLOCKING", "1", "passed"),
        ("NVIDIA_TF32_OVERRIDE", "0", "passed"),
        ("CUBLAS_WORKSPACE_CONFIG", ":4096:8", "passed"),
        ("PYTHONHASHSEED", "0", "passed"),
        ("LOCAL_RANK", "1", "passed"),
        ("MY_OWN_SWITCH", "/anywhere", "passed"),
        ("ANOTHER_SWITCH", "hunter2", "names them: ANOTHER_SWITCH"),
        ("HF_HOME", "/project/weights", "passed"),
        ("PYTHONPATH", "/project:/project/src", "passed"),
        ("HF_HOME", "/scratch/my weights", "--data '/scratch/my weights'"),
        ("DATA_ROOT", "/project/../data", "--data"),
        ("PYTHONPATH", "/project:/opt/ros", "-e: PYTHONPATH"),
        ("PYTHONPATH", "/project/venv/site-packages", "-e: PYTHONPATH"),
        ("WANDB_API_KEY", "hunter2", "-e: WANDB_API_KEY"),
        ("TRACKER", "https://me:hunter2@lab.invalid/", "-e: TRACKER"),
        ("LD_LIBRARY_PATH", "/usr/local/cuda/lib64", "of the host"),
        ("CONDA_PREFIX", "/home/me/conda", "of the host"),
        ("CXX", "g++-9", "of the host"),
    ],
)
def test_a_variables_fate(monkeypatch, said, name, value, fate):
    monkeypatch.setattr(os, "environ", {name: value})
    mentioned = {"MY_OWN_SWITCH", "DATA_ROOT", "TRACKER", "CXX"}
    passed = inherited_variables((), mentioned, [Path("/project")], in_container=True)
    assert passed == ({name: value} if fate == "passed" else {})
    if fate in ("passed", "of the host"):
        assert said == []
    else:
        assert fate in said[0] and "hunter2" not in said[0]


@pytest.mark.parametrize("argument", ["", "=1", "A B=1", "NEVER_SET_ANYWHERE"])
def test_a_bad_variable_is_refused(argument):
    with pytest.raises(InputError, match="-e"):
        given_variables([argument])


def test_a_port_is_on_loopback_unless_told():
    port = free_port()
    assert network.asked_ports([str(port)]) == [Port("127.0.0.1", port, port)]
    assert network.asked_ports([f"localhost:{port}:80"]) == [Port("127.0.0.1", port, 80)]
    assert network.asked_ports([f"127.0.0.2:{port}"]) == [Port("127.0.0.2", port, port)]


@pytest.mark.parametrize("argument", ["", "web", "0", "70000", "80:", "1.2.3:80", "1:2:3"])
def test_a_bad_port_is_refused(argument):
    with pytest.raises(InputError, match="-p"):
        network.asked_ports([argument])


def test_a_port_that_is_taken_is_refused():
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
        with pytest.raises(InputError, match="already in use"):
            network.asked_ports([str(port)])
    with pytest.raises(InputError, match="twice"):
        network.asked_ports([f"{port}:80", f"{port}:81"])


def test_without_a_network_of_its_own_no_port_moves():
    network.require_direct([Port("127.0.0.1", 80, 80)])
    with pytest.raises(InputError, match="cannot move port 80"):
        network.require_direct([Port("127.0.0.1", 81, 80)])


def test_a_relay_keeps_off_the_servers_port():
    assert network.through_relays([Port("::1", 9, 61000)]) == (
        [Port("::1", 9, 61001)],
        {61001: 61000},
    )


@pytest.mark.parametrize(
    ("name", "value", "servers"),
    [
        ("https_proxy", "localhost:7890", [("127.0.0.1", 7890)]),
        ("ALL_PROXY", "socks5://me:pw@[::1]", [("::1", 1080)]),
        ("PIP_EXTRA_INDEX_URL", "https://lab.invalid http://127.0.0.2/a", [("127.0.0.2", 80)]),
        ("no_proxy", "127.0.0.1", []),
        ("https_proxy", "http://proxy.invalid:3128", []),
        ("https_proxy", "http://[", []),
    ],
)
def test_only_a_local_proxy_or_index_is_relayed(name, value, servers):
    assert network.loopback_servers({name: value}) == servers


def test_pips_logins_stay_behind_unless_asked_for(tmp_path, monkeypatch, said):
    indexes = "https://me:hunter2@a.invalid/simple\n  https://b.invalid/Zq8xT41k/simple"
    write_files(tmp_path, {"conf": f"[global]\nextra-index-url = {indexes}\nclient-cert = /me.pem"})
    monkeypatch.setattr(os, "environ", {"PIP_CONFIG_FILE": str(tmp_path / "conf")})
    settings = network.network_settings((), in_container=True)
    assert (
        settings["PIP_EXTRA_INDEX_URL"] == "https://a.invalid/simple https://b.invalid/***/simple"
    )
    assert not settings["PIP_CLIENT_CERT"] and "PIP_CLIENT_CERT, PIP_EXTRA_INDEX_URL" in said[0]
    assert "hunter2" in given_variables(["PIP_EXTRA_INDEX_URL"])["PIP_EXTRA_INDEX_URL"]


def test_names_are_found_in_code_scripts_and_the_command(tmp_path):
    files = {
        "paper/lib/net.py": "os.getenv('IN_PYTHON')  # IN_PROSE",
        "paper/job.sh": "echo $IN_SHELL ${IN_BRACES:-1}",
        "paper/conf/a.yaml": "root: ${oc.env:IN_HYDRA}",
        "paper/a.ipynb": json.dumps({"source": 'os.environ["IN_NOTEBOOK"]'}),
        "paper/venv/pyvenv.cfg": "",
        "paper/venv/library.py": "'IN_LIBRARY'",
        "elsewhere": "'IN_SCRIPT'",
    }
    write_files(tmp_path, files)
    (tmp_path / "paper/loop").symlink_to(".")
    command = ["python", str(tmp_path / "elsewhere"), "$IN_COMMAND", "x" * 5000]
    found = {name[3:] for name in mentioned_names(command, [tmp_path / "paper"]) if "IN_" in name}
    assert found == {"PYTHON", "SHELL", "BRACES", "HYDRA", "NOTEBOOK", "SCRIPT", "COMMAND"}


def test_a_folder_above_the_home_or_a_link_to_it_is_refused_too(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(write_files(tmp_path / "me", {"paper/a": ""})))
    (tmp_path / "link").symlink_to("me")
    refuse_home([tmp_path / "me/paper"], [])
    for folder in (tmp_path, tmp_path / "link"):
        with pytest.raises(InputError, match="whole home folder"):
            refuse_home([folder], [tmp_path / "me/paper"])


def test_the_projects_root_from_a_submodule_and_never_the_home_folder(tmp_path, monkeypatch):
    names = (".git/HEAD", "notes/a", "paper/.git/HEAD", "paper/envbuild.yaml", "paper/dist/a")
    write_files(tmp_path, dict.fromkeys((*names, "paper/ops/.git"), ""))
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path / "paper/ops")
    assert set(project_roots()) == {tmp_path / "paper"}
    assert (nearest_recipe("."), default_out(Path("dist"))) == ("..", tmp_path / "paper/dist")
    monkeypatch.chdir(tmp_path / "notes")
    assert (project_roots(), nearest_recipe(".")) == ([], ".")


def test_the_layer_outlives_a_new_build_and_warns_of_another_torch(tmp_path, said):
    lock = read_lock(LOCK)
    layer = PipLayer(tmp_path, lock)
    layer.prepare()
    files = {
        "bin/short": "#!/old/bin/python3.9\nrest",
        "bin/long": "#!/bin/sh\n'''exec' \"/o ld/bin/python\" \"$0\" \"$@\"\n' '''\nrest",
        "lib/python3.9/site-packages/My_Ops-1.0.dist-info/METADATA": "",
    }
    write_files(layer.folder, files)
    layer.prepare()
    assert said == ["added with pip: my-ops"]
    assert {one.read_text() for one in layer.folder.glob("bin/*")} == {
        "#!/usr/bin/env python\nrest"
    }
    later = lock.model_copy(update={"torch": lock.torch.model_copy(update={"version": "2.4.1"})})
    PipLayer(tmp_path, later).prepare()
    assert "now has Python 3.9 and torch 2.4.1" in said[-1]


def test_only_a_cuda_devcontainer_asks_for_a_gpu():
    assert json.loads(devcontainer("a", "12.1"))["hostRequirements"] == {"gpu": "optional"}
    assert "hostRequirements" not in json.loads(devcontainer("a", None))
