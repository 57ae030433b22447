"""What the readers of setup files and requirements files give, and at which lines."""

import pytest

from envbuild.core.document import Text
from envbuild.core.errors import InputError, Location
from envbuild.source.packaging.pyproject import read_pyproject
from envbuild.source.packaging.requirements_file import (
    PipOption,
    RequirementEntry,
    parse_line,
    requirements_in,
)
from envbuild.source.packaging.run_time_compiling import first_compiling_line
from envbuild.source.packaging.setup_cfg import read_setup_cfg
from envbuild.source.packaging.setup_py import read_setup_py

SETUP = """from setuptools import setup as make
from torch.utils.cpp_extension import CUDAExtension as Ext
NAME = "ops"
make(
    name=NAME,
    install_requires=open("deps.txt").read().split(),
    extras_require={"train": ["timm"], "all": ["timm", *MORE]},
    ext_modules=[Ext("ops._c", ["../src/a.cu"])],
)
"""


def placed(texts):
    return [(text, text.where.file, text.where.line) for text in texts]


def test_a_setup_script_is_read_through_aliases_and_files():
    files = {"ext/setup.py": SETUP, "ext/deps.txt": "# why\ntimm==0.4.5\n"}
    declared = read_setup_py("ext/setup.py", files.get)
    assert (declared.name, declared.setup_call) == ("ops", Location("ext/setup.py", 4))
    assert placed(declared.requires) == [("timm==0.4.5", "ext/deps.txt", 2)]
    assert declared.extras == {"train": ("timm",)}
    assert (declared.extension_kinds, declared.extension_modules) == (
        {"CUDAExtension"},
        ("ops._c",),
    )
    assert declared.native_sources == {"src/a.cu"}


def test_included_files_are_read_once_and_constraints_are_no_requirements():
    files = {
        "a.txt": "six \\\n  --hash=sha256:0\n-c pins.txt\n-r more/b.txt\n-r gone.txt\n",
        "more/b.txt": "-r ../a.txt\n--pre\ntomli  # why\n",
        "pins.txt": "numpy<2",
    }
    assert placed(requirements_in("a.txt", files.get)) == [
        ("six", "a.txt", 1),
        ("tomli", "more/b.txt", 3),
    ]


def test_a_line_may_hold_hashes_and_options():
    line = Text.at("-e six==1 --hash=sha256:0 -f './wheels' # why", Location("a.txt", 1))
    entries = parse_line(line)
    assert entries[0] == RequirementEntry("six==1", ("sha256:0",))
    assert entries[-1] == PipOption("-f", "./wheels")


def test_values_of_the_wrong_type_in_a_pyproject_count_as_missing():
    content = "tool = 1\nbuild-system = []\n[project]\nname = 2\ndependencies = 'six'"
    assert read_pyproject("a", {"a": content}.get) == read_pyproject("a", {}.get)


@pytest.mark.parametrize("reader", [read_pyproject, read_setup_cfg])
def test_a_broken_file_is_named(reader):
    with pytest.raises(InputError) as raised:
        reader("a", {"a": "= ["}.get)
    assert raised.value.where.file == "a"


@pytest.mark.parametrize(
    ("text", "line"),
    [
        ("import os\nfrom torch.utils.cpp_extension import (\n  load as build)\n", 2),
        ("import torch.utils.cpp_extension as cpp\n\ncpp.load_inline('a')", 3),
        ("import torch\n@torch.compile\ndef step(): pass", 2),
        ("from utils import *\nnet = torch.compile(net)", 2),
        ("from utils import *\ncpp_extension.load('a')", 2),
        ("import re, torch\nre.compile('torch.compile')", None),
    ],
)
def test_compiling_at_run_time_is_found_at_its_line(text, line):
    assert first_compiling_line(text) == line
