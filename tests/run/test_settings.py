"""What `run` makes of options, variables and folders, before anything starts."""

import json
import os
import socket
from pathlib import Path

import pytest

from envbuild.cluster.devcontainer import devcontainer
from envbuild.core.errors import InputError
from envbuild.core.events import listening
from envbuild.engine.protocol import Port
from envbuild.lock.io import read_lock
from envbuild.run import network
from envbuild.run.folders import default_out, nearest_recipe, project_roots
from envbuild.run.pip_layer import PipLayer
from envbuild.run.variables import given_variables, inherited_variables
from tests.run.servers import free_port
from tests.support import write_files
from tests.tiny import LOCK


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
        ("MY_OWN_SWITCH", "/anywhere", "passed"),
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
    passed = inherited_variables((), [Path("/project")], in_container=True)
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
    network.require_direct([Port("127.0.0.1", 80, 80)], "")
    with pytest.raises(InputError, match="cannot move port 80"):
        network.require_direct([Port("127.0.0.1", 81, 80)], "")


def test_a_relay_keeps_off_the_servers_port():
    assert network.through_relays([Port("::1", 9, 61000)]) == (
        [Port("::1", 9, 61001)],
        {61001: 61000},
    )


@pytest.mark.parametrize(
    ("name", "value", "is_local"),
    [
        ("https_proxy", "localhost:7890", True),
        ("ALL_PROXY", "socks5://me:pw@[::1]:1080", True),
        ("PIP_EXTRA_INDEX_URL", "https://lab.invalid http://127.0.0.1:3141/simple", True),
        ("no_proxy", "127.0.0.1", False),
        ("https_proxy", "http://proxy.invalid:3128", False),
        ("https_proxy", "http://[", False),
    ],
)
def test_only_a_local_proxy_or_index_needs_the_hosts_network(name, value, is_local):
    assert network.loopback_setting({name: value}) == (name if is_local else None)


def test_the_projects_root_from_a_submodule_and_never_the_home_folder(tmp_path, monkeypatch):
    names = (".git/HEAD", "notes/a", "paper/.git/HEAD", "paper/envbuild.yaml", "paper/dist/a")
    write_files(tmp_path, dict.fromkeys((*names, "paper/ops/.git"), ""))
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path / "paper/ops")
    assert set(project_roots()) == {tmp_path / "paper"}
    assert (nearest_recipe("."), default_out(Path("dist"))) == ("..", tmp_path / "paper/dist")
    monkeypatch.chdir(tmp_path / "notes")
    assert (project_roots(), nearest_recipe(".")) == ([], ".")


def test_the_layer_outlives_a_new_build_and_warns_of_another_torch(empty_cache, said):
    lock = read_lock(LOCK)
    layer = PipLayer(empty_cache, "paper", Path("/a/envbuild.yaml"), lock)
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
    PipLayer(empty_cache, "paper", Path("/a/envbuild.yaml"), later).prepare()
    assert "now has Python 3.9 and torch 2.4.1" in said[-1]
    assert PipLayer(empty_cache, "paper", Path("/b/envbuild.yaml"), lock).packages() == []


def test_only_a_cuda_devcontainer_asks_for_a_gpu():
    assert json.loads(devcontainer("a", "12.1"))["hostRequirements"] == {"gpu": "optional"}
    assert "hostRequirements" not in json.loads(devcontainer("a", None))
