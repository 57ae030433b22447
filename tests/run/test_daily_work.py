"""`run` on the tiny environment, as people use it from day to day."""

import json
import os
import pty
import subprocess
import urllib.request

import pytest

from tests.run.servers import answers, echoing_proxy, free_port, serving
from tests.support import ENVBUILD, ROOT, envbuild, write_files
from tests.tiny import module_source, setup_script, write_wheel

VARIABLES = "import json, os; print(json.dumps(dict(os.environ)))"


def test_variables_arrive_or_are_named(project, engine):
    hostile = "it's $HOME\n`id` 点云"
    shell = {"WANDB_MODE": "offline", "NOTE": hostile, "PINNED": "mine", "OPEN": "mine"}
    shell |= {"CUDA_HOME": "/usr/local/cuda", "PYTHONPATH": ROOT}
    argv = (engine, "-e", "OPEN", "-e", f"TYPED={hostile}=", "--", "python", "-c", VARIABLES)
    result = project("run", *argv, env=shell)
    seen = json.loads(result.stdout)
    assert [seen.get(name) for name in (*shell, "TYPED")] == [
        *("offline", hostile, "by the recipe", "mine", None, None),
        f"{hostile}=",
    ]
    assert "add `-e PINNED`" in result.stderr and "PYTHONPATH" in result.stderr
    assert "_envbuild_start" not in seen


def test_a_subfolder_sees_the_whole_repository(project, engine):
    script = "cat ../../envbuild.yaml; pwd; yes | head -n 1"
    here = project.folder / "tools/deep"
    result = envbuild("run", ".", engine, "--", "sh", "-c", script, cwd=here)
    assert result.stdout == f"{project.recipe.read_text()}{here}\ny\n"
    assert "Broken pipe" not in result.stderr


@pytest.mark.full
def test_ctrl_c_in_a_terminal_stops_the_command_and_not_the_shell(project, engine):
    ours, theirs = pty.openpty()
    argv = ["setsid", "--ctty", *ENVBUILD, "run", project.recipe, engine, "--", "sh", "-i"]
    streams = {"stdin": theirs, "stdout": theirs, "stderr": theirs}
    with subprocess.Popen(argv, cwd=project.folder, **streams) as process:
        os.close(theirs)
        os.write(ours, b"python -c 'print(1111 * 1111); import time; time.sleep(9999)'\n")
        shown = b""
        for awaited, typed in ((b"1234321", b"\x03"), (b"KeyboardInterrupt", b"exit 9\n")):
            while awaited not in shown:
                shown += os.read(ours, 1024)
            os.write(ours, typed)
        assert process.wait() == 9
    os.close(ours)


def test_a_missing_command_is_named(project, engine):
    assert "cannot run a=b" in project("run", engine, "--", "a=b", expect=127).stderr


def test_what_pip_installs_stays_until_it_is_dropped(project, engine):
    files = {
        "numpy/__init__.py": "def main():\n    print('my own')\n",
        "numpy-0.1.dist-info/entry_points.txt": "[console_scripts]\nown = numpy:main\n",
    }
    wheel = write_wheel(project.folder, "numpy", "0.1", files)
    source = {"setup.py": setup_script('name="mine", py_modules=["mine"]'), "mine.py": "print(1)"}
    editable = write_files(project.folder / "editable", source)
    install = ("pip", "install", "--no-index", "--no-build-isolation", wheel, "-e", editable)
    project("run", engine, "--", *install)
    (editable / "mine.py").write_text("print(22)")

    result = project("run", engine, "--", "sh", "-c", "own; python -c 'import mine'; pip freeze")
    assert result.stdout.startswith("my own\n22\n") and "torch==" in result.stdout
    assert "added with pip: numpy 0.1 (locked: " in result.stderr
    listed = json.loads(project("run", "--list-pip", "--json").stdout)["packages"]
    assert {one["name"]: one["editable"] for one in listed} == {
        "mine": str(editable),
        "numpy": None,
    }

    assert str(editable) in project("run", "--drop-pip").stdout
    found = "import numpy, importlib.util as u; print(numpy.ones(1), u.find_spec('mine'))"
    assert project.python(found, engine) == "[1.] None"


@pytest.mark.usefixtures("docker_client")
def test_a_server_on_the_containers_loopback_is_reached_from_ours_alone(project):
    port, large = free_port(), "points\n" * 500_000
    write_files(project.folder, {"cloud.txt": large})
    server = ("python", "-m", "http.server", "--bind", "127.0.0.1", "8000")
    with serving(project, port, "-p", f"{port}:8000", "--", *server):
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        assert direct.open(f"http://127.0.0.1:{port}/cloud.txt").read().decode() == large
        assert not answers(port, "127.0.0.2")
    assert not answers(port)


@pytest.mark.usefixtures("docker_client")
def test_a_proxy_certificates_and_pips_index_are_passed_on(project, tmp_path):
    files = {
        "lab.pem": "the lab's",
        "pip.conf": f"[global]\nindex-url = https://a:b@index.invalid\ncert = {tmp_path}/lab.pem",
        "folder/other": "",
    }
    write_files(tmp_path, files)
    (tmp_path / "folder/0.pem").symlink_to(tmp_path / "lab.pem")
    fetch = "from urllib.request import *; print(urlopen('http://weights.invalid/a').read())"
    script = f'python -c "{fetch}"; cat $PIP_CERT $SSL_CERT_DIR/0.pem; echo $PIP_INDEX_URL'
    shell = {"PIP_CONFIG_FILE": tmp_path / "pip.conf", "PIP_CERT": "", "PIP_INDEX_URL": ""}
    with echoing_proxy() as proxy:
        shell |= {"http_proxy": proxy, "no_proxy": "", "SSL_CERT_DIR": tmp_path / "folder"}
        result = project("run", "--", "sh", "-c", script, env=shell)
    said = "b'http://weights.invalid/a'\nthe lab'sthe lab'shttps://a:b@index.invalid\n"
    assert result.stdout == said
    assert "shares this machine's network" in result.stderr and "a:b" not in result.stderr


@pytest.mark.full
@pytest.mark.usefixtures("docker_client")
def test_the_devcontainer_builds_and_starts(project):
    """The editor's own program is not at hand, so its two calls of Docker are made here."""
    project("render", "--out", ".devcontainer")
    folder, tag = project.folder / ".devcontainer" / project.name, f"envbuild-test/{project.name}"
    settings = json.loads((folder / "devcontainer.json").read_text())
    context, file = (folder / settings["build"][key] for key in ("context", "dockerfile"))
    subprocess.run(["docker", "build", "-q", "-t", tag, "-f", file, context], check=True)
    wheel = write_wheel(project.folder, "extra", "1", {"extra.py": "print('found')"})
    python = settings["customizations"]["vscode"]["settings"]["python.defaultInterpreterPath"]
    argv = [
        *("docker", "run", "--rm", "--network=none", "--user=4321", *settings["runArgs"]),
        *(f"--env={name}={value}" for name, value in settings["containerEnv"].items()),
        *(f"--volume={wheel}:/{wheel.name}", tag, "sh", "-c"),
        f"pip install -q --no-index /{wheel.name} && {python} -c 'import numpy, extra'",
    ]
    try:
        assert subprocess.check_output(argv, text=True) == "found\n"
    finally:
        subprocess.run(["docker", "rmi", tag], check=True)


@pytest.mark.full
@pytest.mark.usefixtures("docker_client")
def test_dev_gives_a_shell_to_work_in(make_project):
    lab = make_project(dev=True)
    extension = 'name="answer", ext_modules=[Extension("answer", ["answer.cpp"])]'
    files = {"setup.py": setup_script(extension), "answer.cpp": module_source("answer")}
    write_files(lab.folder / "ops", files)
    tools = "for tool in git g++ ninja make less ps curl; do $tool --version; done"
    lab("run", "--", "sh", "-ec", f"{tools}; pip install --no-index -e ops")
    assert lab.python("import answer; print(answer.value)") == "42"
