"""`make` corrects a generated recipe from what its builds miss, and never an edited one."""

import ctypes.util
import json
import os
import shutil

import pytest

from envbuild.init.recipe_file import RecipeFile, sealed
from envbuild.init.run import init
from tests.init.repositories import unedited_body
from tests.support.common import statuses, write_files
from tests.support.tiny import module_source, setup_script, write_wheel

CHEAP = ("--engine", "host", "--no-bundle")


def initialise(lab, files, requirements=""):
    """Write the recipe that init gives, changed only to take the stand-in for torch."""
    pins = f"python==3.9\ntorch==2.3.1+cpu\n{requirements}"
    write_files(lab.folder, files | {"requirements.txt": pins})
    lab.recipe = init(lab.folder, gpus=["cpu"]).file
    lab.recipe.write_text(sealed(f"torch_from: pytorch\n{unedited_body(lab.recipe)}"))


def settings(lab):
    return RecipeFile.read(lab.recipe).recipe


def extension(lab, head="", arguments=""):
    """A module `near`. The lab's name in its source keeps it out of the cache."""
    modules = "ext_modules=[Extension('near', ['a.c'])]"
    return {
        "near_op/setup.py": setup_script(f"name='near', version='1', {modules}{arguments}"),
        "near_op/a.c": module_source("near", head=f"// {lab.name}\n{head}"),
    }


@pytest.fixture
def offer(mirror, monkeypatch, tmp_path_factory):
    """Put a wheel on an index beside the real one."""
    monkeypatch.setenv("PIP_EXTRA_INDEX_URL", f"{mirror.url}/simple")

    def publish(name, version, files, day=None, needs=()):
        wheel = write_wheel(tmp_path_factory.mktemp("wheel"), name, version, files, needs)
        page = f"/simple/{name.replace('_', '-')}/"
        time = f' data-upload-time="{day}T12:00:00Z"' if day else ""
        link = f'<a href="/{wheel.name}"{time}>{wheel.name}</a>'.encode()
        mirror.files[page] = mirror.files.get(page, b"") + link
        mirror.files[f"/{wheel.name}"] = wheel.read_bytes()

    return publish


def test_what_libraries_forget_is_added_in_one_round_and_before_the_compile(lab, offer):
    charts = "try:\n    import termcolor\nexcept ImportError:\n    raise ImportError('no colours')"
    offer("own_logs", "1", {"own_logs/__init__.py": "", "own_logs/charts.py": charts})
    offer("own_events", "1", {"own_events.py": "import six"})
    script = "import near\nimport own_logs.charts\nimport own_events\n"
    script += "import torch\ndef unused(a, b):\n    return torch.lstsq(a, b)"
    initialise(lab, {"train.py": script, **extension(lab)}, "own-logs\nown-events")
    ran = lab("make", "--json", *CHEAP)
    assert json.loads(ran.stdout)["status"] == "passed"
    assert {"six", "termcolor"} <= settings(lab).dependencies.keys()
    before_compile = ran.stderr.partition("compile near")[0]
    assert before_compile.count("wrote ") == 2 and "added six" in before_compile
    assert "added termcolor" in before_compile
    assert ran.stderr.count("torch.lstsq is gone") == 1  # not once for each round


@pytest.mark.parametrize(
    ("edit", "module", "line"),
    [("", "envbuild_lacks_this", "- envbuild-lacks-this"), ("# mine\n", "own_events", "- six")],
    ids=["unknown", "edited"],
)
def test_a_missing_module_stops_the_build_before_the_compile(lab, offer, edit, module, line):
    offer("own_events", "1", {"own_events.py": "import six"})
    files = {"train.py": f"import near\nimport {module}", **extension(lab, "#error compiled")}
    initialise(lab, files, "own-events" if edit else "")
    lab.recipe.write_text(text := lab.recipe.read_text() + edit)
    error = lab.make(*CHEAP, expect=1)["error"]
    assert "train.py:2" in error["cause"] and f"`{line}` under `pip:`" in error["fix"]
    assert lab.recipe.read_text() == text


@pytest.mark.full
def test_an_edited_recipe_is_told_the_line_after_a_failed_test(lab):
    lab.write({"train.py": "import yaml"}, project=".")
    text = lab.recipe.read_text()
    assert "add `- pyyaml` under `pip:`" in lab("make", *CHEAP, expect=1).stderr
    assert lab.recipe.read_text() == text


@pytest.mark.full
def test_an_unknown_import_becomes_the_package_of_its_name(lab):
    initialise(lab, {"train.py": "import humanize\nimport cachetools"})
    assert "humanize" not in settings(lab).dependencies
    assert lab.make(*CHEAP)["status"] == "passed"
    assert "humanize" in settings(lab).dependencies


@pytest.mark.full
def test_the_recipes_own_scripts_decide_the_verdict(lab):
    guard = "\nif __name__ == '__main__':\n    pass"
    files = {"train.py": f"import envbuild_lacks_this{guard}", "new/fit.py": "import json"}
    lab.write(files, project=".", scripts=["new/fit.py"])
    report = lab.make(*CHEAP)
    assert report["status"] == statuses(report)["project new/fit.py"] == "passed"


@pytest.mark.full
def test_a_header_and_a_requirement_that_only_the_build_shows_are_added(lab):
    # This requirement is there only while a wheel is built.
    needs = ", install_requires=['six'] * ('bdist_wheel' in __import__('sys').argv)"
    initialise(lab, {"train.py": "import near", **extension(lab, "#include <gmp.h>", needs)})
    report = lab.make(*CHEAP)
    assert statuses(report)["import near"] == "passed"
    assert settings(lab).dependencies["near"][0].headers == ("gmp",)
    assert "six" in settings(lab).dependencies
    assert "unmet-requirement" not in [finding["code"] for finding in report["findings"]]


@pytest.mark.full
def test_a_package_is_bounded_to_its_last_release_with_the_name(lab, offer):
    for version, text in (("1.0", "old = 1"), ("1.1", "old = 1"), ("2.0", ""), ("3.0", "")):
        offer("own_meshes", version, {"own_meshes.py": text})
    script = "import math, own_meshes\ndef f():\n    own_meshes.old\n    math.gone"
    initialise(lab, {"train.py": script}, "own-meshes")
    report = lab.make(*CHEAP)
    assert settings(lab).dependencies["own-meshes"][0].specifier == "<=1.1"
    missing = [one["subject"] for one in report["findings"] if one["code"] == "name-missing"]
    assert missing == ["math.gone"]


@pytest.mark.full
@pytest.mark.parametrize("is_mended", [True, False], ids=["mended", "broken anyway"])
def test_a_failed_import_moves_a_packages_needs_back_to_its_day(lab, offer, is_mended):
    board = "import own_wire, own_fonts\n" + ("own_wire.pack" if is_mended else "own_wire.never")
    files = {"own_board/__init__.py": "", "own_board/writer.py": board}
    offer("own_board", "1", files, "2021-07-01", ["own-wire", "own-fonts"])
    offer("own_plots", "1", {"own_plots.py": ""}, "2023-07-01", ["own-fonts>=2"])
    for version, day, text in (("1", "2021-06-01", "pack = 1"), ("2", "2023-06-01", "")):
        offer("own_wire", version, {"own_wire.py": text}, day)
        offer("own_fonts", version, {"own_fonts.py": ""}, day)
    # What the authors list is of the recipe's day, and not of the pin's.
    initialise(lab, {"train.py": "import own_board.writer"}, "own-board==1\nown-wire\nown-plots")
    report = lab.make(*CHEAP, expect=0 if is_mended else 1)
    assert statuses(report)["project train.py"] == ("passed" if is_mended else "failed")
    dependencies = settings(lab).dependencies
    assert dependencies["own-wire"][0].specifier == ("<=1" if is_mended else "")
    assert "own-fonts" not in dependencies


def test_the_trial_has_the_libraries_of_apt_that_this_machine_lacks(lab, offer):
    if ctypes.util.find_library("lzf"):
        pytest.skip("this machine has liblzf itself")
    offer(
        "own_codec", "1", {"own_codec.py": "import ctypes\nctypes.CDLL('liblzf.so.1')\nimport six"}
    )
    files = {"train.py": "import own_codec\nimport near", **extension(lab, "#error compiled")}
    initialise(lab, files, "own-codec")
    lab.recipe.write_text(lab.recipe.read_text() + "apt: [liblzf1]\n")
    # The import gets past the library, to the module that is really missing.
    assert "`- six` under `pip:`" in lab.make(*CHEAP, expect=1)["error"]["fix"]


@pytest.mark.full
def test_weights_out_of_reach_leave_the_build_incomplete_until_their_server_answers(lab, mirror):
    mirror.files["/net.pth"] = 403
    call = f"torch.hub.load_state_dict_from_url('{mirror.url}/net.pth')"
    initialise(lab, {"train.py": f"import torch\ndef main():\n    {call}"})
    recipe = lab.recipe.read_text()
    for options in ((), ("--locked",), ("--offline",)):
        report = lab.make(*CHEAP, *options, expect=3)
        assert [one["package"] for one in report["findings"] if one["kind"] == "gap"] == ["net-pth"]
    assert lab.make(*CHEAP, "--without", "net-pth")["status"] == "passed"
    mirror.files["/net.pth"] = b"weights"
    report = lab.make(*CHEAP)
    assert report["status"] == "passed" and "assets" in " ".join(statuses(report))
    assert lab.recipe.read_text() == recipe


@pytest.mark.full
def test_what_a_rehearsal_misses_is_added_until_the_command_runs(lab, mirror, monkeypatch):
    # A rehearsal takes 127.0.0.1 for the project's own server, so the mirror goes by a short form.
    server = mirror.url.replace("127.0.0.1", "127.1")
    monkeypatch.setenv("no_proxy", f"127.1,{os.environ['no_proxy']}")
    mirror.files["/weights.bin"] = b"learnt"
    script = f"""\
import importlib, os, urllib.request
def main():
    importlib.import_module("".join(["s", "ix"]))
    if not os.path.exists("weights.bin"):
        urllib.request.urlretrieve("/".join([{server!r}, "weights.bin"]), "weights.bin")
    assert open("weights.bin").read() == "learnt"
if __name__ == "__main__":
    main()
"""
    initialise(lab, {"train.py": script})
    assert not settings(lab).assets and "six" not in settings(lab).dependencies
    assert lab.make(*CHEAP, "--", "python", "train.py")["status"] == "passed"
    assert "six" in settings(lab).dependencies
    assert [asset.name for asset in settings(lab).assets] == ["weights.bin"]


@pytest.mark.full
@pytest.mark.parametrize("is_mended", [True, False], ids=["mended", "broken anyway"])
def test_a_pin_that_is_too_old_for_a_package_that_needs_it_is_raised(lab, offer, is_mended):
    solver = f"import own_units\nfrom own_hints import {'Self' if is_mended else 'Never'}"
    offer("own_solver", "9", {"own_solver.py": solver}, needs=["own-hints<3", "own-units"])
    for version, text in (("1", ""), ("2", "Self = 1"), ("3", "Self = Never = 1")):
        offer("own_hints", version, {"own_hints.py": text})
        offer("own_units", version, {"own_units.py": ""})
    initialise(lab, {"train.py": "import own_solver"}, "own-solver\nown-units==1\nown-hints==1")
    lab("make", *CHEAP, expect=0 if is_mended else 1)
    dependencies = settings(lab).dependencies
    assert dependencies["own-hints"][0].specifier == ("==2" if is_mended else "==1")
    assert dependencies["own-units"][0].specifier == "==1"


@pytest.mark.full
def test_a_pin_that_fails_only_behind_a_built_package_moves_to_its_next_series(lab, offer):
    for version, text in (("1.2", "raise ValueError"), ("1.3", ""), ("1.3.1", ""), ("2", "")):
        offer("own_config", version, {"own_config.py": f"import grammar\n{text}"})
    setup = setup_script("name='grammar', version='1', py_modules=['grammar']")
    files = {"train.py": "import own_config", "parser/setup.py": setup, "parser/grammar.py": ""}
    initialise(lab, files, "own-config==1.2\n./parser")
    assert lab.make(*CHEAP)["status"] == "passed"
    assert settings(lab).dependencies["own-config"][0].specifier == "==1.3.1"


def test_a_missing_module_is_told_apart_from_those_of_several_archives(lab):
    packages = {}
    for name in ("first", "second"):
        files = {f"{name}/setup.py": setup_script(f"name='{name}'"), f"{name}/{name}_own.py": ""}
        folder = write_files(lab.folder / "archives", files)
        packages[name] = shutil.make_archive(folder / name, "gztar", folder, name)
        shutil.rmtree(folder / name)
    script = "import first_own, second_own\nimport envbuild_lacks_this"
    packages["near"] = "./near_op"  # only a compile is worth a trial
    lab.write({"train.py": script, **extension(lab)}, project=".", packages=packages)
    stopped = lab("make", *CHEAP, expect=1).stderr
    assert "needs the module envbuild_lacks_this" in stopped
    assert "first_own" not in stopped and "second_own" not in stopped


@pytest.mark.full
def test_a_pin_that_lacks_an_argument_moves_to_the_first_series_that_has_it(lab, offer):
    for version, parameter in (
        ("0.4.5", "rate"),
        ("0.4.9", "rate"),
        ("0.5", "decay"),
        ("1", "decay"),
    ):
        offer("own_models", version, {"own_models.py": f"def schedule({parameter}=1): pass"})
    script = "import own_models\ndef train():\n    own_models.schedule(decay=2)"
    initialise(lab, {"train.py": script}, "own-models==0.4.5")
    report = lab.make(*CHEAP)
    assert settings(lab).dependencies["own-models"][0].specifier == "==0.5"
    assert "name-missing" not in [finding["code"] for finding in report["findings"]]
