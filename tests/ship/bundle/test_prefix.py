"""An installed prefix that is then moved, copied, damaged or reached through a link."""

import os
import shutil

import pytest

from envbuild.ship.bundle.alias import installable_path
from envbuild.ship.bundle.install import install_bundle, is_installed
from tests.support.small_bundle import on_small_disk, run, snapshot

SITE = "lib/python3.9/site-packages"
SHELLS = ["sh", "bash", "zsh", "busybox sh"]


def install(folder, prefix, *options, **more):
    return run("sh", folder / "install.sh", "--no-compile", *options, prefix, **more)


@pytest.fixture
def prefix(small_folder, tmp_path):
    install(small_folder, tmp_path / "env")
    return tmp_path / "env"


def in_each_shell(script, *arguments, **options):
    shells = [shell.split() for shell in SHELLS if shutil.which(shell.split()[0])]
    return [run(*shell, "-uc", script, *arguments, **options) for shell in shells]


def assert_activates(script, prefix, **options):
    said = in_each_shell('. "$0" && command -v python', script, **options)
    assert set(said) == {f"{prefix}/bin/python\n"}


def assert_refuses(script, *words, **options):
    show = "$(env | grep -v ^_=)"
    check = f'was={show}; . "$0"; echo "returned $?"; [ "$was" = "{show}" ]'
    for said in in_each_shell(check, script, **options):
        assert all(str(word) in said for word in (*words, "--replace", "returned 1")), said


@pytest.mark.parametrize("command", [["mv"], ["cp", "-r"], ["cp", "-al"]], ids=" ".join)
def test_a_moved_or_copied_prefix_is_told_and_mended(small_folder, prefix, tmp_path, command):
    run(*command, prefix, other := tmp_path / "other")
    told = f"was installed in {prefix}, and then moved or copied"
    assert_refuses(other / "bin/activate", told, other)
    assert_refuses("./activate", told, cwd=other / "bin")
    said = install(small_folder, other, expect=2)
    assert told in said
    assert "--replace" in said
    install(small_folder, other, "--replace")
    assert_activates(other / "bin/activate", other)


def test_other_ways_to_the_same_prefix_are_no_move(small_folder, prefix, tmp_path):
    (tmp_path / "link").symlink_to(prefix)
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/activate").symlink_to(prefix / "bin/activate")
    shutil.copy(prefix / "bin/activate", tmp_path / "mine.sh")
    for script in ("link/bin/activate", "bin/activate", "mine.sh"):
        assert_activates(f"./{script}", prefix, cwd=tmp_path)
    assert "already installed" in install(small_folder, tmp_path / "link")


@pytest.mark.parametrize(
    ("removed", "named"),
    [
        (f"{SITE}/torch {SITE}/later-*", f"{SITE}/torch/__init__.py"),
        (f"{SITE}/tabulate", f"{SITE}/tabulate/__init__.py"),
        (f"{SITE}/shared/core", f"{SITE}/shared/core/__init__.py"),
        ("bin/python3.9", "bin/python"),
        ("lib/libz.so*", "lib/libz.so"),
        ("share", "share/envbuild"),
    ],
)
def test_a_damaged_prefix_is_told_and_mended(small_folder, prefix, removed, named):
    run("sh", "-c", f"rm -r {removed}", cwd=prefix)
    assert_refuses(prefix / "bin/activate", "is damaged", named)
    before = snapshot(prefix)
    said = install(small_folder, prefix, expect=2)
    assert "is damaged" in said
    assert "--replace" in said
    assert snapshot(prefix) == before
    install(small_folder, prefix, "--replace")
    assert_activates(prefix / "bin/activate", prefix)


def test_the_installer_misses_no_file_that_is_gone_or_cut_short(small_folder, prefix):
    run(prefix / "bin/python", prefix / "share/envbuild/smoke.py")
    assert "already installed" in install(small_folder, prefix)
    (prefix / SITE / "kernels.py").write_text("")
    (prefix / "lib/python3.9/wave.py").unlink()
    said = install(small_folder, prefix, expect=2)
    assert f"{SITE}/kernels.py has changed" in said
    assert "lib/python3.9/wave.py is missing" in said


def test_what_pip_or_a_user_may_well_remove_is_no_reason_not_to_activate(prefix):
    run(prefix / "bin/python", "-m", "pip", "uninstall", "--yes", "tabulate", "pip")
    # Two wheels own the one, and the other would shadow a checkout's folder.
    run("rm", "-r", "shared/__init__.py", "examples", cwd=prefix / SITE)
    assert_activates(prefix / "bin/activate", prefix)


def test_a_linked_prefix_is_replaced_at_the_links_target(small_folder, tmp_path):
    (target := tmp_path / "My Disk/env").mkdir(parents=True)
    (link := tmp_path / "home/env").parent.mkdir()
    link.symlink_to("../My Disk/env")
    install(small_folder, link)
    (target / "results.csv").write_text("mine")
    install(small_folder, f"{link}/", "--replace")
    assert os.listdir(link.parent) == ["env"]
    assert link.resolve() == target
    assert sorted(os.listdir(target.parent)) == ["env", "env.previous"]
    assert (target.with_name("env.previous") / "results.csv").exists()
    assert run("sh", "-c", '. "$0/bin/activate" && kernels', link) == "kernels ran\n"


def test_a_mount_point_is_not_replaced_and_that_is_said_at_once(small_folder, tmp_path):
    script = 'sh "$1" --no-compile "$0" >/dev/null 2>&1 && sh "$1" --replace "$0"'
    said = on_small_disk(tmp_path / "disk", "400m", script, small_folder / "install.sh", expect=2)
    assert "is a mount point" in said
    assert "installing" not in said


@pytest.mark.parametrize("name", ["my cache", "bob's: $x", "long/" * 50], ids=range(3))
def test_envbuild_installs_under_a_cache_of_any_name(small_tar, tmp_path, name):
    prefix = tmp_path / name / "env"
    probe = install_bundle(small_tar, prefix, tmp_path / name / "scratch", tmp_path / "log")
    script = '. "$0/bin/activate" && kernels && python "$1/smoke.py"'
    assert run("sh", "-c", script, prefix, probe) == "kernels ran\nsmoke passed\n"
    installable_path(prefix).unlink()  # as a restart does
    assert is_installed(prefix)
    assert run("sh", "-c", script, prefix, probe) == "kernels ran\nsmoke passed\n"
    link, moved = installable_path(prefix), prefix.rename(prefix.with_name("moved"))
    assert not is_installed(moved)
    assert not link.is_symlink()
    installable_path(moved).unlink()
