"""What `make` shows to a person, and the options and caching of everyday work."""

import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
import typer

from envbuild.cli.reports import show_results
from envbuild.cli.requests import make_requests
from envbuild.core.report import Check, Finding, Output, Report
from envbuild.pipeline.build import Options, Packing
from tests.support.common import envbuild, statuses, write_files, write_recipe
from tests.support.tiny import module_source, setup_script

CHECKS = (
    *(Check(name=f"knn {n}", device="cpu", status="passed") for n in range(20)),
    *(Check(name=f"own {n}", device="cpu", status="skipped", reason=f"why {n}") for n in range(4)),
    *(Check(name=f"knn {n}", device="cuda", status="skipped", reason="no GPU") for n in range(16)),
)


@pytest.fixture
def shown(capsys):
    def show(recipe="cpu-pt200", *, without=(), options=None, verbose=False, **fields):
        request = make_requests([recipe], options or Options(Path("dist")), without)[-1]
        report = Report(
            **{"name": request.name, "status": "passed", "engine": "docker", "checks": CHECKS}
            | {"python": "3.9", "cuda": "cpu", "torch": "2.0.0", "image": "envbuild/it:latest"}
            | fields
        )
        if report.status == "failed":
            with pytest.raises(typer.Exit):
                show_results([request], [report], json=False, verbose=verbose)
        else:
            show_results([request], [report], json=False, verbose=verbose)
        return capsys.readouterr().out

    return show


def test_a_passing_make_ends_in_a_few_lines_and_v_has_the_rest(shown):
    findings = [Finding(code="c", severity="warning", cause=f"odd {n}") for n in range(9)]
    volumes = [Output(path=f"dist/it.tar.{n:03}", size=1) for n in range(1, 40)]
    short = shown(findings=findings, bundle=volumes)
    assert len(short.splitlines()) <= 15 and short.endswith("next: envbuild run cpu-pt200\n")
    assert "skipped 16 GPU checks: no GPU" in short and "skipped 2 more" in short
    assert "6 more warnings" in short and "knn" not in short
    whole = shown(findings=findings, bundle=volumes, verbose=True)
    assert whole.count("knn") == 36 and "odd 8" in whole and "it.tar.039" in whole


def test_a_failure_shows_what_failed_and_no_next_command(shown):
    failed = Check(name="import ops", device="cpu", status="failed", reason="undefined symbol")
    errors = [Finding(code="c", severity="error", cause=f"broken {n}") for n in range(5)]
    text = shown(status="failed", checks=(*CHECKS, failed), findings=errors)
    assert "undefined symbol" in text and text.count("broken") == 5
    assert "knn" not in text and "next:" not in text


def test_the_next_command_finds_this_very_build(shown, tmp_path):
    matrix = write_recipe(tmp_path / "a b.yaml", cuda="cpu", matrix={"torch": ["2.0.0", "2.3.1"]})
    assert shlex.split(shown(str(matrix)).partition("next:")[2])[2].startswith(f"{matrix}@")
    text = shown(without=["knn_cuda"], options=Options(Path("my out")))
    assert text.endswith("next: envbuild run cpu-pt200 --without knn-cuda --out 'my out'\n")
    assert "next:" not in shown(options=Options(Path("dist"), Packing(form="wheels")), image=None)


@pytest.mark.parametrize("other", ["--no-bundle", "--dockerfile"])
def test_no_image_refuses_what_contradicts_it(other):
    assert "--no-image" in envbuild("make", "cpu-pt200", "--no-image", other, expect=2).stderr


def write_package(lab):
    """`path: .`, with three files to compile and a new text, so that no wheel is in the cache."""
    modules = ", ".join(f"Extension('pkg._{name}', ['{name}.c'])" for name in "abc")
    files = {f"{name}.c": module_source(f"_{name}", head=f"// {lab.name}") for name in "abc"}
    files["setup.py"] = setup_script(f"name='pkg', packages=['pkg'], ext_modules=[{modules}]")
    lab.write(files | {"pkg/__init__.py": "number = 1"}, packages={"pkg": {"path": "."}})


def test_no_image_makes_only_a_bundle_and_the_compile_shows_its_progress(
    tiny_build, lab, docker_client
):
    write_package(lab)
    result = lab("make", "--no-image")
    assert "pkg: 1 of 3 files" in result.stderr and "pkg: 2 of 3 files" in result.stderr
    assert not docker_client.images.list(f"envbuild/{lab.name}")
    report = lab.make("--no-image")
    assert (report["image"], statuses(report)["import pkg"]) == (None, "passed")
    words = shlex.split(result.stdout.partition("next: envbuild")[2])
    ran = envbuild(
        *words, "--", "python", "-Ic", "import pkg._a as a; print(a.value)", cwd=lab.folder
    )
    assert ran.stdout == "42\n"


def test_a_new_checkpoint_does_not_rebuild_a_package_at_the_top(tiny_build, lab):
    write_package(lab)
    assert "compile pkg" in lab("bundle").stderr
    write_files(lab.folder, {"checkpoints/last.pth": "weights"})
    assert "compile pkg" not in lab("bundle").stderr


def test_a_terminal_gets_a_bar_of_the_files_compiled():
    code = (
        "from envbuild.cli.progress import Display, FilesCompiled\n"
        "(display := Display())(FilesCompiled('ops', 2, 9))\n"
        "display.close()"
    )
    terminal, inside = os.openpty()
    env = os.environ | {"TERM": "xterm", "COLUMNS": "100", "PYTHONIOENCODING": "utf-8"}
    subprocess.run([sys.executable, "-c", code], env=env, stderr=inside, check=True)
    drawn = os.read(terminal, 4096).decode(errors="replace")
    os.close(terminal)
    os.close(inside)
    assert "━" in drawn and "2 of 9 files" in drawn
