"""A real environment that installs in a second or two: Python, pip and a few made-up packages.

small.lock.json is a solve of `python=3.9 pip` with `apt: [libxdmcp6]`, cut down to what runs.
"""

import base64
import hashlib
import io
import json
import os
import random
import shutil
import subprocess
import tarfile
import zipfile
from dataclasses import replace
from pathlib import Path

import pytest

from envbuild.build.install.environment import Environment
from envbuild.core.files import sha256_of
from envbuild.lock.io import read_lock
from envbuild.lock.model import CondaPackage, File
from envbuild.store.addresses import conda_file, debian_file, index_file
from envbuild.store.downloads import Downloader
from envbuild.store.micromamba import unpack_micromamba

PLACEHOLDER = "/opt/anaconda1anaconda2anaconda3"
SMOKE = b"import ctypes, ssl, tabulate, oldstyle, kernels\nprint('smoke passed')\n"


def describe(path, name, version="1.0"):
    size = path.stat().st_size
    return File(name=name, version=version, file=path.name, size=size, sha256=sha256_of(path))


def record_hash(data):
    return "sha256=" + base64.urlsafe_b64encode(hashlib.sha256(data).digest()).decode().rstrip("=")


def make_wheel(folder, name, files, *, requires=()):
    info = f"{name}-1.0.dist-info"
    needs = "".join(f"Requires-Dist: {line}\n" for line in requires)
    files = files | {
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n{needs}",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    files = {k: v.encode() if isinstance(v, str) else v for k, v in files.items()}
    record = "".join(f"{inner},{record_hash(data)},{len(data)}\n" for inner, data in files.items())
    files[f"{info}/RECORD"] = f"{record}{info}/RECORD,,\n".encode()
    path = folder / f"{name}-1.0-py3-none-any.whl"
    with zipfile.ZipFile(path, "w") as wheel:
        for inner, data in files.items():
            entry = zipfile.ZipInfo(inner)
            entry.external_attr = (0o100755 if data.startswith(b"#!") else 0o100644) << 16
            wheel.writestr(entry, data, zipfile.ZIP_DEFLATED)
    return path


def with_wheel(environment, path):
    wheel = describe(path, path.name.partition("-")[0])
    paths = {**environment.paths, wheel.sha256: path}
    return replace(environment, built=(*environment.built, wheel), paths=paths)


def make_conda_package(folder, name, files):
    """A .tar.bz2. Bytes are a file's content, and text is a link's target."""
    paths = []
    for inner, data in files.items():
        entry = {"_path": inner, "path_type": "softlink", "size_in_bytes": len(data)}
        if isinstance(data, bytes):
            entry |= {"path_type": "hardlink", "sha256": hashlib.sha256(data).hexdigest()}
            if PLACEHOLDER.encode() in data:
                entry |= {"file_mode": "text", "prefix_placeholder": PLACEHOLDER}
        paths.append(entry)
    index = {"name": name, "version": "1.0", "build": "0", "build_number": 0, "depends": []}
    info = {
        "info/index.json": json.dumps(index | {"subdir": "linux-64"}).encode(),
        "info/paths.json": json.dumps({"paths": paths, "paths_version": 1}).encode(),
        "info/licenses/EULA.txt": b"Keep this notice.\n",
    }
    path = folder / f"{name}-1.0-0.tar.bz2"
    with tarfile.open(path, "w:bz2") as archive:
        for inner, data in (info | files).items():
            member = tarfile.TarInfo(inner)
            if isinstance(data, str):
                member.type, member.linkname, data = tarfile.SYMTYPE, data, b""
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    fields = describe(path, name).model_dump()
    return CondaPackage(**fields, channel="conda-forge", subdir="linux-64"), path


def with_conda(environment, package, path):
    lock = environment.lock.model_copy(update={"conda": (*environment.lock.conda, package)})
    return replace(environment, lock=lock, paths={**environment.paths, package.sha256: path})


def make_bzip2_package(folder):
    """Large enough to be repacked, with a licence, a link, a placeholder and an activate.d."""
    files = {
        "lib/python3.9/site-packages/oldstyle.py": f"HOME = '{PLACEHOLDER}'\n".encode(),
        "share/oldstyle/noise": random.Random(0).randbytes(1_100_000),
        "etc/conda/activate.d/oldstyle.sh": b'export OLDSTYLE="$CONDA_PREFIX/share/oldstyle"\n',
        "share/oldstyle/link": "noise",
    }
    return make_conda_package(folder, "oldstyle", files)


def fetched(cache, lock, name):
    paths = Downloader(cache).fetch_all(
        [
            *map(conda_file, (lock.micromamba, *lock.conda)),
            *(index_file(file, lock.python) for file in (*lock.wheel_tools, *lock.wheels)),
            *(debian_file(package, lock.debian_time) for package in (*lock.base, *lock.apt)),
        ]
    )
    sha256 = lock.micromamba.sha256
    micromamba = unpack_micromamba(cache, paths[sha256], sha256)
    return Environment(name, lock, (), paths, micromamba, {}, (), None, {"smoke.py": SMOKE})


def small_lock():
    return read_lock(Path(__file__).with_name("small.lock.json"))


def small_environment(cache, folder):
    environment = fetched(cache, small_lock(), "small")
    environment = replace(
        with_conda(environment, *make_bzip2_package(folder)),
        variables={"GREETING": 'it\'s $HOME `id` "here"', "MODELS": "/opt/env/models"},
    )
    kernels = {
        "kernels.py": "def main():\n    print('kernels ran')\n",
        "examples/__init__.py": "",
        "shared/core/__init__.py": "",
        "shared/__init__.py": "WINNER = 'kernels'\n",
        "shared/large": "#!" + "large " * 200_000,
        "kernels-1.0.dist-info/entry_points.txt": "[console_scripts]\nkernels = kernels:main\n",
        "kernels-1.0.data/scripts/plain-script": "#!python\nprint('script ran')\n",
        "kernels-1.0.data/headers/kernels.h": "void run();\n",
    }
    later = {"shared/__init__.py": "WINNER = 'later'\n", "later.py": "", "torch/__init__.py": ""}
    environment = with_wheel(environment, make_wheel(folder, "kernels", kernels))
    return with_wheel(environment, make_wheel(folder, "later", later, requires=["tabulate"]))


def run(*command, expect=0, env=None, **options):
    """Run a program, hold it to an exit code, and give all that it printed."""
    result = subprocess.run(
        list(map(str, command)),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        env=os.environ | {name: str(value) for name, value in (env or {}).items()},
        timeout=1800,
        **options,
    )
    shown = result.stdout.decode(errors="replace")
    assert result.returncode == expect, shown
    return shown


def untar(tar, folder):
    folder.mkdir(parents=True, exist_ok=True)
    run("tar", "-xf", tar, "-C", folder)
    return folder / Path(tar).name.removesuffix(".tar")


def flip(path, offset=None):
    """Change one byte, in a copy of the file's own, since tests share files through hard links."""
    data = bytearray(path.read_bytes())
    data[len(data) // 2 if offset is None else offset] ^= 1
    path.unlink()
    path.write_bytes(data)


def snapshot(folder):
    return {
        str(path.relative_to(folder)): os.readlink(path)
        if path.is_symlink()
        else path.is_file() and sha256_of(path)
        for path in folder.rglob("*")
    }


def fake_programs(folder, **scripts):
    """Variables that put these shell scripts first on PATH. An underscore stands for a hyphen."""
    folder.mkdir(exist_ok=True)
    for name, script in scripts.items():
        path = folder / name.replace("_", "-")
        path.write_text(f"#!/bin/sh\n{script}\n")
        path.chmod(0o755)
    return {"PATH": f"{folder}:{os.environ['PATH']}"}


def in_namespace(*flags):
    """The start of a command that runs under `unshare`, or a skip where that is forbidden."""
    for start in (["unshare", *flags], ["unshare", "--map-root-user", *flags]):
        if (
            shutil.which("unshare")
            and not subprocess.run([*start, "true"], stderr=subprocess.DEVNULL).returncode
        ):
            return start
    pytest.skip("this machine forbids namespaces")


def on_small_disk(disk, size, script, *arguments, **options):
    """Run a shell script while the folder `disk`, its $0, is a file system of `size`."""
    disk.mkdir(exist_ok=True)
    script = f'mount -t tmpfs -o size={size} none "$0" || exit 99\n{script}'
    return run(*in_namespace("--mount"), "sh", "-c", script, disk, *arguments, **options)
