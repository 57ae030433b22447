"""The rows of the repair table that add something, each from its diagnosis to the recipe."""

import pytest

from envbuild.init.recipe_file import RecipeFile, sealed
from envbuild.init.repair.diagnoses import (
    ConflictingPackage,
    LaterDependencies,
    MissingDownload,
    MissingHeaders,
    MissingModule,
    MissingModules,
    MissingProgram,
    OlderRelease,
    RemovedName,
    UnmetRequirement,
    UnmetRequirements,
    VersionConflict,
)
from envbuild.pipeline.repair import Attempt, RepairLoop
from envbuild.solve.recipe.loader import load_cells
from tests.support.channel import LoopbackChannel
from tests.support.common import write_files
from tests.support.dated_index import publish, use_index
from tests.support.tiny import setup_script, write_wheel

HEAD = "cuda: cpu\nproject: .\nas_of: 2021-06-01\n"


@pytest.fixture
def repaired(tmp_path, mirror, empty_cache, monkeypatch):
    """Run the loop on a step that always gives the same diagnoses, and return the recipe."""
    use_index(mirror, empty_cache, monkeypatch)

    def run(*diagnoses, recipe="", files=None):
        paper = tmp_path / "paper"
        write_files(
            paper, {"envbuild.yaml": sealed(HEAD + recipe), "train.py": "", **(files or {})}
        )
        (cell,) = load_cells(str(paper))
        RepairLoop(cell, lambda _: Attempt("failed", diagnoses)).run()
        file = RecipeFile.read(cell.file)
        assert file.is_unedited()
        return file.recipe

    return run


@pytest.fixture
def channel(mirror, monkeypatch, tmp_path):
    made = LoopbackChannel(mirror)
    made.take_over(monkeypatch, tmp_path)
    return made


def missing(*names, is_required=True):
    return MissingModules(tuple(MissingModule(name, "train.py:1", is_required) for name in names))


def offer(mirror, folder, name, day, module):
    wheel = write_wheel(folder, name, "1", {f"{module}/__init__.py": ""})
    link = f'<a href="/{wheel.name}" data-upload-time="{day}T00:00:00Z">{wheel.name}</a>'
    mirror.files |= {f"/simple/{name}/": link.encode(), f"/{wheel.name}": wheel.read_bytes()}


def test_known_modules_get_their_packages(repaired):
    recipe = repaired(missing("yaml", "torchvision", "pkg_resources"))
    requirements = [entries[0].requirement for entries in recipe.dependencies.values()]
    assert sorted(requirements) == ["pyyaml", "setuptools<81", "torchvision"]


def test_the_modules_that_torchs_own_logger_imports_get_their_packages(repaired):
    script = "from torch.utils import tensorboard"
    recipe = repaired(missing("tensorboard", "packaging"), files={"train.py": script})
    assert sorted(recipe.dependencies) == ["packaging", "tensorboard"]


def test_a_package_that_was_dropped_or_that_no_main_script_needs_is_not_added(repaired):
    gaps = "gaps:\n  - {name: pyyaml, what: it does not build}\n"
    assert not repaired(missing("yaml"), recipe=gaps).dependencies
    script = "try:\n    import wandb\nexcept ImportError:\n    pass\ndef f():\n    import yaml, jax"
    optional = missing("wandb", "yaml", "jax", is_required=False)
    assert list(repaired(optional, files={"train.py": script}).dependencies) == ["pyyaml"]


def test_a_namesake_must_be_reviewed_old_enough_and_hold_the_module(
    repaired, mirror, channel, tmp_path
):
    offer(mirror, tmp_path, "gauges", "2020-01-01", "Gauges")
    offer(mirror, tmp_path, "unreviewed", "2020-01-01", "unreviewed")
    offer(mirror, tmp_path, "later", "2022-01-01", "later")
    offer(mirror, tmp_path, "hollow", "2020-01-01", "other")
    offer(mirror, tmp_path, "owned", "2020-01-01", "owned")
    for name in ("gauges", "later", "hollow", "owned"):
        channel.add(f"{name}-1-h_0")
    modules = missing("Gauges", "unreviewed", "later", "hollow", "owned")
    files = {"a/owned.py": "", "b/owned.py": ""}
    assert list(repaired(modules, files=files).dependencies) == ["gauges"]


def test_an_index_that_fails_adds_nothing(repaired, mirror, channel):
    channel.add("gauges-1-h_0")
    mirror.files["/simple/gauges/"] = b"<html><body>Please log in</body></html>"
    assert not repaired(missing("gauges")).dependencies


def test_the_checkouts_own_extension_or_folder_is_taken(repaired):
    setup = setup_script("name='ops', ext_modules=[Extension('ops_native', ['a.c'])]")
    files = {"lib/ops/setup.py": setup, "lib/ops/a.c": "", "tools/shared/meters.py": ""}
    recipe = repaired(
        missing("ops_native", "meters"), recipe="env:\n  PYTHONPATH: src\n", files=files
    )
    (ops,) = recipe.dependencies["ops"]
    assert ops.port and ops.origin.address == "lib/ops"
    assert recipe.env == {"PYTHONPATH": "src:tools/shared"}


def test_a_part_that_the_checkout_lacks_is_neither_a_package_nor_a_folder(repaired):
    files = {"datasets/__init__.py": "", "ops/movers/kernel.cu": "", "ops/movers/notes.py": ""}
    recipe = repaired(missing("datasets.shapes", "movers"), files=files)
    assert not recipe.dependencies and not recipe.env


@pytest.mark.parametrize(
    ("entry", "specifier", "headers"),
    [
        ("packages:\n  ops: {path: ./ops}  # setup.py:1\n", "", ("gmp",)),
        ("packages:\n  ops: {path: ./ops, headers: [eigen], port: true}\n", "", ("eigen", "gmp")),
        ("packages:\n  ops: any\n", "", ("gmp",)),
        ("pip:\n  - ops==1.2.3\n", "==1.2.3", ("gmp",)),
    ],
)
def test_a_header_is_added_to_any_form_of_entry(repaired, entry, specifier, headers):
    diagnosis = MissingHeaders("ops", "gmp.h", "gmp")
    (ops,) = repaired(diagnosis, recipe=entry, files={"ops/setup.py": ""}).dependencies["ops"]
    assert (ops.specifier, ops.headers) == (specifier, headers)


def test_a_wheels_requirement_is_added_if_the_index_has_it(repaired, mirror):
    publish(mirror, "meshes", "2", "2020-01-01")
    unmet = [UnmetRequirement(name, f"{name}>=2", "ops") for name in ("meshes", "absent")]
    ((meshes,),) = repaired(UnmetRequirements(tuple(unmet))).dependencies.values()
    assert meshes.requirement == "meshes>=2"


def test_only_a_known_program_is_added(repaired):
    programs = [MissingProgram(name, "train.py:1") for name in ("unzip", "ffprobe", "mystery")]
    assert sorted(repaired(*programs).apt) == ["ffmpeg", "unzip"]


def test_a_download_becomes_an_asset_if_it_has_a_place_and_answers(repaired, mirror):
    mirror.files |= {"/a.pth": b"a", "/b.pth": b"b"}
    downloads = [
        (f"{mirror.url}/a.pth", "/home/user/.cache/torch/hub/checkpoints/a.pth"),
        (f"{mirror.url}/b.pth", "weights/b.pth"),
        (f"{mirror.url}/b.pth", "/tmp/b.pth"),
        (f"{mirror.url}/gone.pth", "weights/gone.pth"),
        (mirror.url.replace("://", "://me:hunter2@") + "/b.pth", "weights/private.pth"),
    ]
    recipe = repaired(*(MissingDownload(*download, "train.py:1") for download in downloads))
    assets = {asset.name: asset.kind for asset in recipe.assets}
    assert assets == {"a.pth": "torch_hub", "weights/b.pth": "url"}


@pytest.mark.parametrize(
    ("entry", "specifier"),
    [("", "<=1.4"), ("pip:\n  - meshes\n", "<=1.4"), ("pip:\n  - meshes==2\n", "==2")],
)
def test_a_package_that_lost_a_name_is_bounded_unless_it_is_pinned(repaired, entry, specifier):
    recipe = repaired(RemovedName("meshes", "meshes.load", "train.py:1", "1.4"), recipe=entry)
    assert recipe.dependencies["meshes"][0].specifier == specifier


def test_a_packages_needs_go_back_together_unless_they_are_pinned(repaired):
    releases = tuple(OlderRelease(name, "1") for name in ("fonts", "plots", "wire"))
    recipe = repaired(
        LaterDependencies("board", releases), recipe="pip:\n  - fonts\n  - plots==2\n"
    )
    requirements = [entries[0].requirement for entries in recipe.dependencies.values()]
    assert requirements == ["fonts<=1", "plots==2", "wire<=1"]


def test_a_listed_module_of_python_itself_is_left_out_with_no_gap(repaired):
    conflict = VersionConflict((ConflictingPackage("pprint", "pprint", False),), "2.3.1", "3.9", "")
    recipe = repaired(conflict, recipe="pip:\n  - pprint\n  - tqdm\n")
    assert list(recipe.dependencies) == ["tqdm"] and not recipe.gaps
    assert "part of Python itself" in recipe.departures[0].what


def test_a_whole_list_is_replaced_or_appended(tmp_path):
    file = RecipeFile(tmp_path, sealed("apt:\n  - git\n  - wget\n\ncuda: cpu\n"))
    file = file.with_list("apt", ["unzip"], "why").with_list("smoke", ["echo 'a: b'"], "why")
    assert file.is_unedited() and file.recipe.cuda == "cpu"
    assert (file.recipe.apt, file.recipe.smoke) == (("unzip",), ("echo 'a: b'",))
