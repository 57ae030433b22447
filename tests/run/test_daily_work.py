"""`run` on the tiny environment, as people use it from day to day."""

import json
import os
import pty
import subprocess
import urllib.request
from contextlib import contextmanager
from pathlib import Path

import pytest

from envbuild.store.place import cache_root
from tests.run.servers import answers, echoing_proxy, free_port, serving
from tests.support.common import ENVBUILD, ROOT, envbuild, write_files, write_recipe
from tests.support.tiny import module_source, setup_script, write_wheel

VARIABLES = "import json, os; print(json.dumps(dict(os.environ)))"


SECRETS = (
    *("HF_TOKEN", "WANDB_API_KEY", "PGPASSWORD", "MYSQL_PWD", "SMTP_PASS", "GH_PAT", "GITHUB_PAT"),
    *("OPENAI_APIKEY", "API_KEYS", "NPM_AUTH", "SLURM_JWT", "SLACK_WEBHOOK_URL", "NVIDIA_API_KEY"),
)


@pytest.mark.parametrize("engine", ["docker", "host"], indirect=True)
def test_variables_arrive_or_are_named_and_no_secret_does(project, engine):
    hostile, large = "it's $HOME\n`id` 点云", "x" * 70_000
    names = ["NOTE", "PINNED", "HASH_KEY_BITS", "LARGE_A", "LARGE_B", *SECRETS]
    write_files(project.folder, {"tools/deep/settings.py": f"NAMES = {names}"})
    arriving = {"WANDB_MODE": "offline", "NOTE": hostile, "OPEN": "mine", "HASH_KEY_BITS": "4096"}
    arriving |= {"NVIDIA_TF32_OVERRIDE": "0", "ENVBUILD_FAST_KERNELS": "1", "OWN_TOKEN": "asked"}
    arriving |= {"LARGE_A": large, "LARGE_B": large, "IN_COMMAND": "1"}
    staying = {"CUDA_HOME": "/usr/local/cuda", "PYTHONPATH": ROOT, "UNNAMED": "hunter2"}
    staying |= dict.fromkeys((*SECRETS, "SSH_AUTH_SOCK"), "hunter2")
    logins = {"PIP_INDEX_URL": "https://me:hunter2@a.invalid/", "all_proxy": "me:hunter2@b:1"}
    options = (engine, "-e", "OPEN", "-e", "OWN_TOKEN", "-e", f"TYPED={hostile}=")
    shell = {**arriving, **staying, **logins, "PINNED": "mine"}
    result = project("run", *options, "--", "python", "-c", VARIABLES, "IN_COMMAND", env=shell)
    seen = json.loads(result.stdout)
    assert arriving.items() <= seen.items() and not staying.keys() & seen.keys()
    assert (seen["PINNED"], seen["TYPED"]) == ("by the recipe", f"{hostile}=")
    assert (seen["PIP_INDEX_URL"], seen["all_proxy"]) == ("https://a.invalid/", "b:1")
    assert "hunter2" not in result.stdout + result.stderr
    for said in ("add `-e PINNED`", "PYTHONPATH", "HF_TOKEN", "PIP_INDEX_URL"):
        assert said in result.stderr
    assert not [name for name in seen if name.startswith(("_envbuild_start", "_envbuild_value"))]


@pytest.mark.usefixtures("docker_client")
def test_the_proxies_of_dockers_own_settings_lose_their_logins(project, docker_client, tmp_path):
    proxies = {"ftpProxy": "http://me:hunter2@proxy.invalid:3128", "allProxy": "me:hunter2@b:1"}
    write_files(tmp_path, {"config.json": json.dumps({"proxies": {"default": proxies}})})
    seen = json.loads(project.python(VARIABLES, env={"DOCKER_CONFIG": tmp_path}))
    assert (seen["FTP_PROXY"], seen["all_proxy"]) == ("http://proxy.invalid:3128", "b:1")
    assert "hunter2" not in str(seen)


def test_a_write_fails_at_once_or_is_kept(project):
    write = "for to in /results /opt/env/out /tmp/ckpt /var/tmp/ckpt ~/ckpt; do"
    write += " mkdir $to && echo w > $to/best.pth || echo $to; done"
    result = project("run", "--", "sh", "-c", write)
    assert result.stdout.split() == ["/results", "/opt/env/out"]
    assert "left in /tmp is kept in" in result.stderr and "ckpt/best.pth" in result.stderr
    read = "cat /tmp/ckpt/best.pth /var/tmp/ckpt/best.pth ~/ckpt/best.pth"
    result = project("run", "--", "sh", "-c", read)
    assert result.stdout == "w\n" * 3 and "left in" not in result.stderr
    (folder,) = Path(os.environ["XDG_DATA_HOME"]).glob(f"envbuild/runs/{project.name}-*")
    assert (folder / "home/ckpt/best.pth").exists()
    assert {path.stat().st_mode & 0o777 for path in (folder, *folder.glob("*/"))} == {0o700}


@pytest.mark.usefixtures("docker_client")
def test_the_home_folder_is_mounted_only_on_request(project, tmp_path):
    home = write_files(tmp_path / "home", {".netrc": "mine"})
    (home / "stale").symlink_to("nowhere")
    shell = {"HOME": home, "ENVBUILD_CACHE": cache_root()}
    refused = project("run", "--", "cat", ".netrc", cwd=home, env=shell, expect=2)
    assert "whole home folder" in refused.stderr and not refused.stdout
    assert project("run", "--data=.", "--", "cat", ".netrc", cwd=home, env=shell).stdout == "mine"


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


@contextmanager
def restoring(recipe):
    text = recipe.read_text()
    try:
        yield json.loads(text)
    finally:
        recipe.write_text(text)


@pytest.mark.usefixtures("docker_client")
def test_a_proxy_certificates_and_pips_index_are_passed_on_and_no_other_port(project, tmp_path):
    files = {
        "lab.pem": "the lab's",
        "pip.conf": f"[global]\nindex-url = https://a:b@index.invalid\ncert = {tmp_path}/lab.pem",
        "folder/other": "",
    }
    write_files(tmp_path, files)
    (tmp_path / "folder/0.pem").symlink_to(tmp_path / "lab.pem")
    fetch = "from urllib.request import *; print(urlopen('http://weights.invalid/a').read())"
    shell = {"PIP_CONFIG_FILE": tmp_path / "pip.conf", "PIP_CERT": "", "PIP_INDEX_URL": ""}
    with echoing_proxy() as proxy, echoing_proxy() as other, restoring(project.recipe) as fields:
        port = other.rpartition(":")[2]
        # Nor can a recipe ask for a port or a file. Its secrets are no part of the image.
        asked = {"ftp_proxy": f"http://a:b@127.0.0.1:{port}", "KEY_CERT": str(tmp_path / "lab.pem")}
        write_recipe(project.recipe, **fields | {"env": fields["env"] | asked})
        reach = f"import socket; print(socket.socket().connect_ex(('127.0.0.1', {port})) == 0)"
        script = (
            f'python -c "{fetch}"; python -c "{reach}"; cat $KEY_CERT $PIP_CERT $SSL_CERT_DIR/0.pem'
        )
        shell |= {"http_proxy": proxy, "no_proxy": "", "SSL_CERT_DIR": tmp_path / "folder"}
        result = project("run", "--", "sh", "-c", f"{script}; echo $PIP_INDEX_URL", env=shell)
    said = "b'http://weights.invalid/a'\nFalse\nthe lab'sthe lab'shttps://index.invalid\n"
    assert result.stdout == said and "a:b" not in result.stderr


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
