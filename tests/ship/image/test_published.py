"""The tiny environment's image, as those who are given it start it and build on it."""

import json
import subprocess

import pytest

from tests.support.common import container_output, remove_images
from tests.support.registry import needs
from tests.support.tiny import write_wheel

pytestmark = pytest.mark.usefixtures("docker_client")


def test_python_is_found_from_a_login_shell_and_as_enroot_starts_it(lab, docker_client):
    needs("mksquashfs", "unsquashfs")
    lab.write()
    lab("publish", "env.sqsh")
    image, root = f"envbuild/{lab.name}", lab.folder / "root"
    argv = ["unsquashfs", "-quiet", "-dest", root, "env.sqsh", "etc/rc", "etc/environment"]
    subprocess.run(argv, cwd=lab.folder, check=True)
    variables = (root / "etc/environment").read_text().splitlines()
    (path,) = (line.removeprefix("PATH=") for line in variables if line.startswith("PATH="))

    # Enroot gives /etc/rc to the user's shell, under a name that makes it a login shell.
    show = "import os, sys; print(sys.executable, os.environ['PATH'])"
    for shell, user in (("bash", "0"), ("sh", "4321")):
        login = f'exec -a -{shell} /bin/{shell} /etc/rc "$@"'
        command = ["env", "-i", *variables, "bash", "-c", login, "enroot", "python", "-c", show]
        volumes = [f"{root}/etc/rc:/etc/rc:ro"]
        shown = container_output(docker_client, image, command, user=user, volumes=volumes)
        assert shown.decode() == f"/opt/env/bin/python {path}\n"

    found = container_output(docker_client, image, ["bash", "-lc", "command -v python"])
    assert found == b"/opt/env/bin/python\n"


def test_apt_knows_every_suite_that_a_lock_draws_on(docker_client, base_image):
    listed = container_output(docker_client, base_image, ["apt-get", "update", "--print-uris"])
    assert b"/debian/dists/bookworm/InRelease" in listed
    assert b"/debian-security/dists/bookworm-security/InRelease" in listed


def test_updating_the_certificates_keeps_the_public_ones(docker_client, base_image):
    count = "grep -c BEGIN /etc/ssl/certs/ca-certificates.crt"
    script = f"PATH=/usr/sbin:$PATH; {count}; update-ca-certificates >&2; {count}"
    before, after = container_output(docker_client, base_image, ["sh", "-ec", script]).split()
    assert int(before) == int(after) > 100


@pytest.mark.full
def test_a_dockerfile_on_a_new_image_installs_from_debian_and_finds_no_update(lab, docker_client):
    """libc6-dev and perl need exactly the versions of the base's libc6 and perl-base."""
    lab.write(apt=["tree"])
    lab.make("--no-bundle")
    tag = f"envbuild-test/{lab.name}"
    dockerfile = (
        f"FROM envbuild/{lab.name}\n"
        "RUN apt-get update && apt-get -s upgrade > /upgrade && "
        "apt-get install -y --no-install-recommends less libc6-dev perl\n"
    )
    try:
        subprocess.run(["docker", "build", "-t", tag, "-"], input=dockerfile, text=True, check=True)
        script = "less --version && tree --version && dpkg --audit && cat /upgrade"
        shown = container_output(docker_client, tag, ["sh", "-c", script]).decode()
    finally:
        remove_images(tag)
    assert "Debian-Security" not in shown and " upgraded, " in shown


@pytest.mark.full
def test_the_devcontainer_starts_with_nothing_to_pull(lab):
    """The editor's own program is not at hand, so its two calls of Docker are made here."""
    lab.write()
    lab("render", "--out", ".devcontainer")
    text = (lab.folder / ".devcontainer" / lab.name / "devcontainer.json").read_text()
    settings = json.loads(text.replace("${localWorkspaceFolder}", str(lab.folder)))
    assert "build" not in settings and settings["image"].split("/")[0].endswith(".invalid")
    wheel = write_wheel(lab.folder, "extra", "1", {"extra.py": "print('found')"})
    python = settings["customizations"]["vscode"]["settings"]["python.defaultInterpreterPath"]
    argv = [
        *("docker", "run", "--rm", "--pull=never", "--network=none", "--user=4321"),
        *settings["runArgs"],
        *(f"--env={name}={value}" for name, value in settings["containerEnv"].items()),
        *(f"--volume={wheel}:/{wheel.name}", settings["image"], "sh", "-c"),
        f"pip install -q --no-index /{wheel.name} && {python} -c 'import numpy, extra'",
    ]
    try:
        subprocess.run(settings["initializeCommand"], cwd="/", check=True)
        assert subprocess.check_output(argv, text=True) == "found\n"
    finally:
        remove_images(settings["image"])
