"""An environment that builds in seconds: real Python, NumPy and gcc, and a stand-in for torch.

The stand-in lies on an index in a folder, which plays PyTorch's own.
"""

import base64
import hashlib
import json
import uuid
import zipfile
from pathlib import Path
from urllib.parse import quote

from tests.support.common import envbuild, remove_images, write_files, write_recipe

FIELDS = {"python": "3.9", "cuda": "cpu", "torch": "2.3.1", "torch_from": "pytorch"}
# Of a recipe that has only those.
LOCK = Path(__file__).with_name("tiny.lock.json")

# Whatever a check asks of it, that check is skipped.
_TORCH = """\
import sys, types
__version__ = {version!r}
version = sys.modules["torch.version"] = types.SimpleNamespace(cuda={cuda!r})
cuda = types.SimpleNamespace(is_available=lambda: False)

class _Absent:
    def find_spec(self, name, path=None, target=None):
        if name.startswith("torch."):
            __getattr__(name)

def __getattr__(name):
    if name.startswith("__") or "envbuild_probe.model" not in sys.modules:
        raise AttributeError(name)
    raise sys.modules["envbuild_probe.model"].Skipped("torch is a stand-in")

sys.meta_path.append(_Absent())
"""
BUILDS = {"cpu": ("2.3.1", None), "cu121": ("2.1.2", "12.1"), "cu113": ("1.12.0", "11.3")}


def write_wheel(folder, name, version, files, needs=()):
    """Stored and dated 1980, so that a lock can hold its hash."""
    info = f"{name}-{version}.dist-info"
    requires = "".join(f"Requires-Dist: {need}\n" for need in needs)
    files = files | {
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{requires}",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    record = ""
    for inner, text in files.items():
        data = text if isinstance(text, bytes) else text.encode()
        digest = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=")
        record += f"{inner},sha256={digest.decode()},{len(text)}\n"
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"{name}-{version}-py3-none-any.whl"
    with zipfile.ZipFile(path, "w") as wheel:
        for inner, text in (files | {f"{info}/RECORD": f"{record}{info}/RECORD,,\n"}).items():
            wheel.writestr(zipfile.ZipInfo(inner), text)
    return path


def write_torch_index(folder):
    """Gives the value for ENVBUILD_TORCH_INDEX."""
    for build, (release, cuda) in BUILDS.items():
        version, page = f"{release}+{build}", folder / build / "torch"
        files = {"torch/__init__.py": _TORCH.format(version=version, cuda=cuda)}
        wheel = write_wheel(page, "torch", version, files)
        (page / "index.html").write_text(f'<a href="{quote(wheel.name)}">{wheel.name}</a>')
    return folder.as_uri()


def module_source(name, value="42", head=""):
    """C for a module whose `value` is this expression."""
    return (
        f"{head}\n#include <Python.h>\n"
        f'static PyModuleDef d = {{PyModuleDef_HEAD_INIT, "{name}"}};\n'
        f"PyMODINIT_FUNC PyInit_{name}(void) {{\n"
        "  PyObject* module = PyModule_Create(&d);\n"
        f'  PyModule_AddIntConstant(module, "value", {value});\n'
        "  return module;\n}\n"
    )


def setup_script(arguments):
    return f"from setuptools import Extension, find_packages, setup\nsetup({arguments})\n"


class Lab:
    """A folder with one recipe on the tiny environment, and commands that run in it."""

    def __init__(self, folder, name=None):
        self.folder, self.name = folder, name or f"tiny-{uuid.uuid4().hex[:8]}"
        self.recipe, self.out = folder / f"{self.name}.yaml", folder / "dist"
        self.lock = self.recipe.with_suffix(".lock.json")
        # A first lock starts from its neighbour, and so solves nothing again.
        write_files(folder, {"neighbour.lock.json": LOCK.read_bytes()})

    def write(self, files=None, **fields):
        write_files(self.folder, files or {})
        return write_recipe(self.recipe, **FIELDS | fields)

    def __call__(self, command, *arguments, **options):
        return envbuild(command, self.recipe, *arguments, **{"cwd": self.folder, **options})

    def make(self, *arguments, **options):
        return json.loads(self("make", "--json", *arguments, **options).stdout)

    def python(self, code, *arguments, **options):
        return self("run", *arguments, "--", "python", "-Bc", code, **options).stdout.strip()

    def remove_images(self):
        tags = ("latest", "draft", "failed", "untested", "preloaded")
        remove_images(*(f"envbuild/{self.name}:{tag}" for tag in tags))
