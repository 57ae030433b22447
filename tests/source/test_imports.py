"""What a project requires, found without running it."""

import textwrap

import pytest

from envbuild.source.imports.graph import Reason, import_graph

GUARD = "\nif __name__ == '__main__':\n    pass\n"


@pytest.fixture
def project(tmp_path):
    def write(files):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            content = text if isinstance(text, bytes) else textwrap.dedent(text).encode()
            (tmp_path / name).write_bytes(content)
        return import_graph(tmp_path)

    return write


def split(found):
    outside = found.outside()
    required = {name for name, one in outside.items() if not one.optional}
    return required, set(outside) - required


def mains(found):
    return {script.file for script in found.scripts if not script.optional}


@pytest.mark.parametrize(
    "code",
    [
        "import lib.part",
        "from lib import part",
        "try:\n import lib\nexcept ImportError:\n sys.exit('no')",
        "try:\n import lib\nexcept:\n print('no')\n exit(-1)",
        "try:\n import lib\nexcept ImportError:\n if not building:\n  raise",
        "try:\n import lib\nexcept KeyError:\n pass",
        "class A:\n import lib",
        "importlib.import_module('lib')",
        "def main():\n go()\ndef go():\n import lib\nif __name__ == '__main__':\n main()",
        "print 'old'\nimport lib",
        b"# \xb5\xe3\xd4\xc6\nimport lib",
    ],
)
def test_required(project, code):
    assert split(project({"train.py": code})) == ({"lib"}, set())


@pytest.mark.parametrize(
    "code",
    [
        "try:\n import lib\nexcept ImportError:\n lib = None",
        "try:\n import lib\nexcept Exception:\n def use():\n  raise RuntimeError",
        "try:\n import json\nexcept ImportError:\n import lib",
        "with contextlib.suppress(ImportError):\n import lib",
        "def draw():\n import lib",
        "class A:\n def draw(self):\n  import lib",
        "if flags.dataset == 'rooms':\n import lib",
    ],
)
def test_optional(project, code):
    assert split(project({"train.py": code})) == (set(), {"lib"})


def test_what_never_runs_is_no_import(project):
    files = {
        "train.py": "import os, net\nif typing.TYPE_CHECKING:\n import hints",
        "net.py": "if __name__ == '__main__':\n import profiler",
    }
    assert project(files).outside() == {}


@pytest.mark.parametrize(
    "edit",
    [
        "B = osp.dirname(osp.abspath(__file__))\nsys.path.append(os.path.join(B, '../x/y'))",
        "sys.path.insert(0, str(Path(__file__).resolve().parents[1] / 'x' / 'y'))",
        "here = osp.dirname(__file__)\nsys.path.append(f'{here}/../x/y')",
        "sys.path.append(osp.split(sys.path[0])[0] + '/x/y')",
        "sys.path.append('../x/y')",
        "sys.path.extend(['./x/y'])",
        "import paths",
    ],
)
def test_edits_of_the_search_path(project, edit):
    files = {
        "tools/train.py": f"{edit}\nimport net{GUARD}",
        "tools/paths.py": "sys.path.insert(0, 'x/y')",
        "x/y/net.py": "import lib",
    }
    assert split(project(files)) == ({"lib"}, set())


def test_packages_and_relative_imports(project):
    found = project(
        {
            "tools/train.py": f"import helper\nfrom pkg.nets import big{GUARD}",
            "tools/helper.py": "import one",
            "pkg/__init__.py": "import two",
            "pkg/nets/big.py": "from ..ops import knn\nfrom .. import _compiled\nimport timm",
            "pkg/nets/timm.py": "import unused",
            "pkg/ops/__init__.py": "from .knn import *",
            "pkg/ops/knn.py": "import three\nimport pkg",
        }
    )
    assert split(found) == ({"one", "two", "three", "timm"}, {"unused"})
    assert found.outside()["unused"].reason is Reason.UNREACHED
    assert found.outside()["three"][2:4] == ("pkg/ops/knn.py", 1)


def test_modules_chosen_by_name(project):
    found = project(
        {
            "train.py": """
                parser.add_argument('--model', default='small')
                parser.add_argument('--loss', default='absent')
                import archs, readers
                importlib.import_module('nets.%s' % args.model)
                importlib.import_module(args.loss)
                for name in ('a', 'b'):
                    __import__(f'steps.{name}')
            """,
            "nets/small.py": "import small_lib",
            "nets/large.py": "import large_lib",
            "steps/a.py": "import a_lib",
            "steps/b.py": "import b_lib",
            "archs/__init__.py": "[import_module(f'{__name__}.{n}_arch') for n in found]",
            "archs/one_arch.py": "import arch_lib",
            "readers/__init__.py": "def get(n):\n return import_module('.' + n, __package__)",
            "readers/rooms.py": "import rooms_lib",
            "conf/model.yaml": "net:\n  _target_: heads.box.Head\nopt:\n  _target_: far.Adam",
            "heads/box.py": "import head_lib",
        }
    )
    required = {"small_lib", "a_lib", "b_lib", "arch_lib", "head_lib"}
    assert split(found) == (required, {"large_lib", "rooms_lib"})
    assert found.file_reasons()["readers/rooms.py"] is Reason.BY_NAME


def test_main_scripts_and_the_others(project):
    scripts = [
        "train.py",
        "fit.py",
        "seg/main.py",
        "demo.py",
        "main_vis.py",
        "data/prepare.py",
        "tools/resize.py",
        "other.py",
        "tests/test_net.py",
        "third_party/x/train.py",
        "log/first/train.py",
        "saved/train.py",
    ]
    files = {name: f"import lib{number}{GUARD}" for number, name in enumerate(scripts)}
    readme = "```\nCUDA_VISIBLE_DEVICES=0 python \\\n  ./fit.py --fast\npython demo.py\n```"
    found = project({**files, "README.md": readme, ".gitignore": "/saved/\n"})
    assert mains(found) == set(scripts[:3])
    assert {script.file for script in found.scripts} == set(scripts[:8])
    assert split(found)[0] == {"lib0", "lib1", "lib2"}
    assert found.outside()["lib3"].optional == "only the demo demo.py needs it"


@pytest.mark.parametrize(
    ("files", "wanted"),
    [
        ({"a.py": "import lib"}, {"a.py"}),
        ({"demo.py": "go()", "net.py": ""}, {"demo.py"}),
        ({"pkg/__init__.py": "", "pkg/a.py": "", "setup.py": ""}, {"pkg/__init__.py", "pkg/a.py"}),
        ({"train.py": "import eval\ngo()", "eval.py": GUARD}, {"train.py"}),
        ({"README.md": "python -m pkg.fit", "pkg/fit.py": "", "a.py": "go()"}, {"pkg/fit.py"}),
        ({"train.py": GUARD, "demo.py": "import train\ngo()"}, {"train.py"}),
        ({"notes.txt": ""}, set()),
    ],
)
def test_what_counts_as_main(project, files, wanted):
    assert mains(project(files)) == wanted


def test_a_folder_is_not_always_the_module_of_its_name(project):
    found = project(
        {
            "train.py": "import wandb, ops._ext, fast.knn\nfrom empty import thing",
            "wandb/run-1/files/config.yaml": "",
            "ops/wrap.py": "",
            "empty/.keep": "",
            "fast/setup.py": "",
            "fast/fast/__init__.py": "import fast_cuda",
        }
    )
    assert split(found)[0] == {"wandb", "empty", "fast", "fast_cuda"}
    assert found.outside()["fast"].root == "fast"


def test_a_package_with_its_setup_py_inside_is_to_be_installed(project):
    found = project(
        {
            "train.py": "import sys, grid, viewer\ndef load(folder):\n sys.path.insert(0, folder)",
            "libs/grid/setup.py": "",
            "libs/grid/__init__.py": "import einops",
            "scripts/viewer.py": "",
        }
    )
    assert split(found)[0] == {"grid", "einops", "viewer"}


def test_a_chain_deeper_than_the_stack(project):
    files = {f"m{number}.py": f"import m{number + 1}" for number in range(1200)}
    assert split(project({**files, "train.py": f"import m0{GUARD}"}))[0] == {"m1200"}


@pytest.mark.parametrize(
    ("code", "starts"),
    [
        ("args = parser.parse_args()", True),
        ("main()", True),
        (f"sys.path.append(os.path.dirname(__file__))\ndef main():\n go(){GUARD}", False),
    ],
)
def test_scripts_that_start_work(project, code, starts):
    assert project({"train.py": code}).scripts[0].starts_work == starts


def test_a_comment_in_gitignore_hides_no_folder(project):
    ignore = "\ufeffsaved/\r\n# compiled files in code and src\r\n\r\n.python-version\r\n"
    files = {f"{folder}/train.py": f"import lib_{folder}{GUARD}" for folder in ("code", "saved")}
    assert mains(project({**files, ".gitignore": ignore})) == {"code/train.py"}


def test_a_module_with_hundreds_of_branches_is_read(project):
    branches = "".join(f"elif x == {number}:\n    pass\n" for number in range(600))
    found = project(
        {"train.py": f"import table{GUARD}", "table.py": f"import lib\nif x:\n    pass\n{branches}"}
    )
    assert split(found)[0] == {"lib"}
