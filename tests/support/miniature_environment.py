"""Environments of a few kilobytes, made of libraries that gcc really links."""

import io
import json
import struct
import subprocess
import sys
import tarfile
import zipfile
from dataclasses import dataclass
from pathlib import Path

from envbuild.core.files import sha256_of
from envbuild.knowledge.catalog.search import needing_device_code
from envbuild.store.cache import open_cache
from envbuild.verify.audit.model import AuditTarget
from envbuild.verify.audit.run import audit

PYTHON = f"{sys.version_info.major}.{sys.version_info.minor}"
SUFFIX = f".cpython-{PYTHON.replace('.', '')}-x86_64-linux-gnu.so"
ABI = f"cp{PYTHON.replace('.', '')}"
SITE = f"lib/python{PYTHON}/site-packages"

IS_CUDA = "_ZNK2at6Tensor7is_cudaEv"
NUMEL = "_ZNK2at10TensorBase5numelEv"
OLD_ABI_FAIL = "_ZN3c106detail14torchCheckFailEPKcS2_jRKSs"
NEW_ABI_FAIL = (
    "_ZN3c106detail14torchCheckFailEPKcS2_jRKNSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEE"
)


def fatbin(codes, isa=78):
    """One container, from text such as "sm_75 sm_90a compute_75". The payloads are empty."""
    entries = b""
    for code in codes.split():
        form, _, sm = code.partition("_")
        flags = 0x11 | {"a": 0x100000, "f": 0x200000}.get(sm[-1], 0)
        kind = {"compute": 1, "sm": 2, "lto": 8}[form]
        fields = (kind, 0x101, 64, 8, isa % 10, isa // 10, int(sm.rstrip("af")), flags)
        entries += struct.pack("<HHIQ8xHHI8xQ16x8x", *fields)
    return struct.pack("<IHHQ", 0xBA55ED50, 1, 16, len(entries)) + entries


def link(path, *, defines=(), uses=(), needs=(), versions=None, device=b"", texts=(), flags=()):
    """A shared library. `needs` are files to link with; `versions` maps a version to its names."""
    path.parent.mkdir(parents=True, exist_ok=True)
    versions = versions or {}
    defined = [*defines, *(name for names in versions.values() for name in names)]
    lines = [".text", *(f".globl {name}\n.type {name},@function\n{name}: ret" for name in defined)]
    lines += [f"call {name}@PLT" for name in uses]
    lines += [".section .rodata", *(f'.asciz "{text}"' for text in texts)]
    if device:
        lines += ['.section .nv_fatbin,"a"', f".byte {','.join(map(str, device))}"]
    script = path.with_name("versions.map")
    script.write_text("".join(f"{v} {{ {'; '.join(names)}; }};" for v, names in versions.items()))
    command = ["gcc", "-shared", "-nostdlib", "-o", path, "-xassembler", "-", "-xnone"]
    command += ["-Wl,--no-as-needed,-z,noexecstack,-z,noseparate-code,-s", *needs, *flags]
    command += [f"-Wl,-soname,{path.name}"] if path.name.startswith("lib") else []
    command += [f"-Wl,--version-script,{script}"] if versions else []
    subprocess.run(command, input="\n".join([*lines, ""]).encode(), check=True)
    script.unlink()
    return path


def rpath(folders):
    return [f"-Wl,--disable-new-dtags,-rpath,{folders}"]


def runpath(folders):
    return [f"-Wl,--enable-new-dtags,-rpath,{folders}"]


@dataclass
class Miniature:
    """A venv of the running Python. `elsewhere` is the machine on which its packages were built."""

    folder: Path

    def __post_init__(self):
        self.prefix, self.elsewhere = self.folder / "env", self.folder / "elsewhere"
        self.site = self.prefix / SITE
        self.site.mkdir(parents=True)
        (self.prefix / "bin").mkdir()
        (self.prefix / "bin/python").symlink_to(Path(sys.executable).resolve())
        (self.prefix / "pyvenv.cfg").write_text(f"version = {PYTHON}.0\n")

    def torch(self, cuda="11.8", *, device="sm_75 sm_86", fail=OLD_ABI_FAIL, uses=(), needs=()):
        lib, here = self.site / "torch/lib", rpath("$ORIGIN")
        self.c10 = link(lib / "libc10.so", defines=["_ZN3c105ErrorD1Ev", NUMEL, fail], uses=uses)
        needs = [self.c10, *needs]
        if cuda:
            cudart = link(lib / ("libcudart.so.11.0" if cuda < "12" else "libcudart.so.12"))
            code = device if isinstance(device, bytes) else fatbin(device) * 3
            needs += [link(lib / "libtorch_cuda.so", needs=[cudart], device=code, flags=here)]
        self.module("torch/_C", needs=needs, flags=rpath("$ORIGIN/lib"))
        version = f"__version__ = '2.3.1'\ncuda: Optional[str] = {cuda!r}\n"
        (self.site / "torch/version.py").write_text(version)
        return self

    def with_own_python(self):
        """Debian's needs the system's libraries, which on another machine may hold any symbol."""
        (self.prefix / "bin/python").unlink()
        link(self.prefix / "bin/python", defines=["PyLong_FromLong"])
        return self

    def numpy(self, version):
        (self.site / "numpy").mkdir()
        (self.site / "numpy/version.py").write_text(f'version = "{version}"\n')

    def module(self, name, *, suffix=SUFFIX, **options):
        init = f"PyInit_{name.rpartition('/')[2]}"
        return link(self.site / f"{name}{suffix}", defines=[init], **options)

    def extension(self, name="ops/_C", *, needs=(), uses=(NUMEL,), **options):
        c10 = link(self.elsewhere / "libc10.so")
        return self.module(name, needs=[c10, *needs], uses=uses, **options)

    def absent(self, name, **options):
        return link(self.elsewhere / name, **options)

    def really_loads(self, path):
        """What glibc's own loader says, after torch is loaded."""
        script = "import ctypes, sys\nfor path in sys.argv[1:]: ctypes.CDLL(path)"
        command = [sys.executable, "-S", "-c", script, *self.site.glob("torch/_C.*"), path]
        return subprocess.run(command, capture_output=True).returncode == 0

    def audit(self, *gpus, name=None, within=None, **target):
        with open_cache(self.folder / "cache") as cache:
            within = within and str(within)
            return audit(
                cache,
                str(name or self.prefix),
                AuditTarget(gpus, device_code=needing_device_code(), **target),
                within=within,
            )

    def wheel(self, package, tags=f"{ABI}-{ABI}-linux_x86_64"):
        """Move a package out of the environment, into a wheel."""
        path = self.folder / f"{package}-1.0-{tags}.whl"
        files = sorted(file for file in (self.site / package).rglob("*") if file.is_file())
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
            names = [str(file.relative_to(self.site)) for file in files]
            for name, file in zip(names, files, strict=True):
                archive.write(file, name)
                file.unlink()
            archive.writestr(f"{package}-1.0.dist-info/RECORD", "".join(f"{n},,\n" for n in names))
        return path

    def base_layer(self, glibc="2.36", more=None):
        """A system with a libc and a Python, both for reading only."""
        versions = {"GLIBC_2.2.5": ["puts"], f"GLIBC_{glibc}": ["newest"]}
        libc = self.absent("base/libc.so.6", versions=versions)
        python = self.absent("base/python", defines=["PyLong_FromLong"], needs=[libc])
        files = {
            "lib": "usr/lib",
            "usr/lib/x86_64-linux-gnu/libc.so.6": libc,
            "opt/env/bin/python": f"python{PYTHON}",
            f"opt/env/bin/python{PYTHON}": python,
        }
        return write_tar(self.folder / "base.tar", files | (more or {}))

    def packages(self, root=f"opt/env/{SITE}"):
        files = (path for path in sorted(self.site.rglob("*")) if path.is_file())
        return {f"{root}/{path.relative_to(self.site)}": path for path in files}

    def layers(self, **base):
        tars = (self.base_layer(**base), write_tar(self.folder / "packages.tar", self.packages()))
        return [(sha256_of(path), path) for path in tars]


def write_tar(path, files, mode="w"):
    """A Path or bytes is a file's content, a list or dict is JSON, and text is a link's target."""
    with tarfile.open(path, mode) as archive:
        for name, value in files.items():
            member = tarfile.TarInfo(name)
            if isinstance(value, str):
                member.type, member.linkname, value = tarfile.SYMTYPE, value, b""
            elif not isinstance(value, bytes):
                value = (
                    value.read_bytes() if isinstance(value, Path) else json.dumps(value).encode()
                )
            member.size = len(value)
            archive.addfile(member, io.BytesIO(value))
    return path


def codes(result, severity="error"):
    return sorted(finding.code for finding in result.findings if finding.severity == severity)


def only(result, code):
    (finding,) = (finding for finding in result.findings if finding.code == code)
    return finding


def verdicts(result):
    return {(cell.package, cell.gpu): cell.verdict for cell in result.coverage}
