"""Real Debian programs from the recipe's `apt`, in an installed bundle."""

import os
import shutil

import pytest

from tests.support.small_bundle import run, untar


def installed(lab, *packages):
    lab.write(apt=list(packages), smoke=[f"command -v {name}" for name in packages])
    lab("bundle")
    folder = untar(lab.out / f"{lab.name}.tar", lab.folder)
    run("sh", folder / "install.sh", "--no-compile", lab.folder / "env")
    return lab.folder / "env"


def without_own_programs(prefix, script, **options):
    """Run a script in the activated environment, on a PATH with only what `activate` needs."""
    (folder := prefix.parent / "few").mkdir(exist_ok=True)
    for name in ("sh", "ls", "tr", "readlink"):
        if not os.path.lexists(folder / name):
            (folder / name).symlink_to(shutil.which(name))
    script = f'. "$0/bin/activate" && {script}'
    clean = ["env", "-i", f"PATH={folder}", f"HOME={prefix.parent}"]
    return run(*clean, "sh", "-c", script, prefix, cwd=prefix.parent, **options)


def test_a_program_runs_with_debians_own_libraries(lab):
    prefix = installed(lab, "tree")
    assert "python3.9" in without_own_programs(prefix, "tree -L 1 env/bin")
    loaded = without_own_programs(prefix, "LD_DEBUG=libs tree --version")
    assert f"init: {prefix}/share/envbuild/debian/usr/lib/x86_64-linux-gnu/libc.so.6" in loaded
    assert (prefix / "share/envbuild/debian/usr/share/doc/tree/copyright").is_file()

    (own := prefix.parent / "few/tree").symlink_to(shutil.which("true"))
    assert without_own_programs(prefix, "command -v tree") == f"{own}\n"


@pytest.mark.full
def test_the_programs_that_init_adds_do_their_work(lab, mirror):
    prefix = installed(lab, "git", "wget", "curl", "unzip", "ffmpeg")
    mirror.files["/file"] = b"served"
    script = f"""
        git init -q first && git -C first -c user.name=a -c user.email=a@example.invalid \
            commit -qm start --allow-empty && git clone -q "file://$PWD/first" second &&
        git --exec-path && git -C second log --format=%s && ls second/.git/hooks &&
        wget -qO- {mirror.url}/file && curl -s {mirror.url}/file && unzip -v &&
        ffmpeg -v error -f lavfi -i testsrc=duration=1 -c:v libx264 film.mp4 &&
        ffprobe -v error -show_entries stream=codec_name film.mp4
    """
    said = without_own_programs(prefix, script)
    for expected in (f"{prefix}/", "start", "commit-msg", "servedserved", "codec_name=h264"):
        assert expected in said
    # This goes through git's helper for HTTP, which is a program of its own.
    assert "not found" in without_own_programs(prefix, f"git ls-remote {mirror.url}/x", expect=128)
