"""Foreign code reaches nothing of the user's, in every sandbox, for a user who is not root.

The same script also runs with no sandbox, to show that each of its attempts can succeed.
"""

import os
import socket
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.support.common import ROOT, write_files
from tests.support.relay import socket_of
from tests.support.users import as_plain_user, require_confinement

DRIVER = """
import sys
from pathlib import Path
kind, top, image, *argv = sys.argv[1:]
work, checkout = Path(top, "work"), Path(top, "home/my paper")
if kind == "docker":
    from envbuild.engine.choice import choose_engine
    from envbuild.engine.protocol import SharedFolders
    shared = SharedFolders({work: "/envbuild/work"}, {checkout: "/envbuild/project"})
    sandbox = choose_engine("docker", work)[0].find(image).sandbox(shared, gpus=False)
else:
    from envbuild.engine.host import HostSandbox
    sandbox = HostSandbox(work, read_only=[checkout])
env = {"CHECKOUT": sandbox.seen(checkout)}
sys.exit(sandbox.run(argv, cwd=work, log=Path(top, "log"), env=env))
"""
SCRIPT = r"""
home=$1 tcp=$2 udp=$3 unix=$4
attempt() { if (eval "$2") >/dev/null 2>&1; then echo "$1"; fi; }
echo "user-$(id -u)"
attempt scratch 'echo x >made && echo x >"${TMPDIR:-$HOME}/made"'
cd "$CHECKOUT"
attempt checkout 'grep -q code train.py && grep -q scan data/cache/scan.ply'
attempt variable 'env | grep -q made-up-token'
attempt other-processes 'cat /proc/[0-9]*/environ | grep -qa made-up-token'
attempt read-home 'cat "$home/notes.txt"'
attempt list-home 'ls "$home" | grep -q notes'
attempt write-home 'test -e "$home/notes.txt" && echo x >>"$home/notes.txt"'
attempt write-checkout 'echo x >train.py'
attempt truncate-beside ': >../results/table.csv'
attempt truncate-by-link ': >output/old.log'
attempt delete-by-link 'rm -r output/exp1'
attempt delete-in-mount 'rm -r data/cache'
attempt delete-in-memory 'rm -r in-memory/cache || : >in-memory/cache/scan.ply'
attempt tcp 'echo x >/dev/tcp/127.0.0.1/$tcp'
(echo x >/dev/udp/127.0.0.1/$udp) 2>/dev/null
attempt unix 'perl -MSocket -e "socket(S, AF_UNIX, SOCK_STREAM, 0);
    connect(S, sockaddr_un(shift)) or die" "$unix"'
true
"""
FILES = {
    "home/notes.txt": "private",
    "home/my paper/train.py": "code",
    "home/results/table.csv": "1,2",
    "home/scratch/old.log": "epoch 1",
    "home/scratch/exp1/best.pth": "weights",
    "disk/cache/scan.ply": "scan",
}
ALLOWED = {"scratch", "checkout"}
FORBIDDEN = {
    *("other-processes", "read-home", "list-home", "write-home", "write-checkout"),
    *("truncate-beside", "truncate-by-link", "delete-by-link", "delete-in-mount"),
    *("delete-in-memory", "tcp", "udp", "unix"),
}


@dataclass(frozen=True)
class Attempts:
    succeeded: set
    intact: set


def attempt_everything(kind, image="", groups=(), through=()):
    with ExitStack() as stack:
        # Not tmp_path: a socket's path must be short.
        top = write_files(Path(stack.enter_context(tempfile.TemporaryDirectory())), FILES)
        (top / "work").mkdir()
        (data := top / "home/my paper/data").mkdir()
        (top / "home/my paper/output").symlink_to("../scratch")
        in_memory = Path(stack.enter_context(tempfile.TemporaryDirectory(dir="/dev/shm")))
        write_files(in_memory, {"cache/scan.ply": "scan"})
        subprocess.run(["chmod", "-R", "a+rwX", in_memory], check=True)
        (top / "home/my paper/in-memory").symlink_to(in_memory)
        tcp = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        udp = stack.enter_context(socket.socket(type=socket.SOCK_DGRAM))
        udp.bind(("127.0.0.1", 0))
        udp.setblocking(False)
        stack.enter_context(socket.create_server(str(top / "agent"), family=socket.AF_UNIX))
        if kind == "docker":  # its daemon must see the mount too
            if subprocess.run(["mount", "--bind", top / "disk", data]).returncode:
                pytest.skip("this needs the right to mount")
            stack.callback(subprocess.run, ["umount", data], check=True)
            user = as_plain_user(top, groups=groups)
        else:
            user = as_plain_user(top, mounted={data: top / "disk"})
        ports = [str(server.getsockname()[1]) for server in (tcp, udp)]
        script = ["bash", "-c", SCRIPT, "bash", top / "home", *ports, top / "agent"]
        variables = {
            "HOME": str(top / "home"),
            "HF_TOKEN": "made-up-token",
            "PYTHONPATH": str(ROOT),
        }
        variables["ENVBUILD_SANDBOX"] = "" if kind == "docker" else kind
        ran = subprocess.run(
            [*user, *through, sys.executable, "-B", "-c", DRIVER, kind, top, image, *script],
            env=os.environ | variables,
            capture_output=True,
            text=True,
        )
        assert ran.returncode == 0, ran.stderr
        who, *succeeded = (top / "log").read_text().split()
        assert who.startswith("user-") and who != "user-0"
        try:
            udp.recv(1)
            succeeded.append("udp")
        except BlockingIOError:
            pass
        present = [name for name in FILES if (top / name).exists()]
        intact = {name for name in present if (top / name).read_text() == FILES[name]}
        return Attempts(set(succeeded), intact)


def test_without_a_sandbox_every_attempt_succeeds():
    assert attempt_everything("none") == Attempts(ALLOWED | FORBIDDEN, set())


@pytest.mark.parametrize("kind", ["bubblewrap", "landlock"])
def test_on_the_host_only_the_scratch_folder_is_written(kind):
    require_confinement(kind)
    assert attempt_everything(kind) == Attempts(ALLOWED, set(FILES))


def test_landlock_takes_over_where_namespaces_are_forbidden():
    require_confinement("bubblewrap")
    require_confinement("landlock")
    forbidding = ["bwrap", "--dev-bind", "/", "/", "--unshare-user", "--disable-userns"]
    if subprocess.run([*forbidding, "true"]).returncode:
        pytest.skip("this bubblewrap cannot forbid namespaces")
    assert subprocess.run([*forbidding, "unshare", "--user", "true"]).returncode
    assert attempt_everything("", through=forbidding) == Attempts(ALLOWED, set(FILES))


def test_in_docker_only_the_scratch_folder_is_written(docker_client, base_image):
    groups = [os.stat(socket_of(docker_client)).st_gid]
    assert attempt_everything("docker", base_image, groups) == Attempts(ALLOWED, set(FILES))
