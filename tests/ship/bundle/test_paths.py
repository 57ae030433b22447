"""The scripts read `..` as every other program does, in a folder that was entered by a link."""

from envbuild.ship.bundle.pack import write_bundle
from tests.support.small_bundle import make_wheel, run, untar, with_wheel


def test_a_delta_applies_and_installs_from_a_linked_folder(small, small_tar, cache, tmp_path):
    grown = with_wheel(small, make_wheel(tmp_path, "more", {"more.py": ""}))
    (delta,) = write_bundle(grown, cache, tmp_path, since=small_tar)
    untar(small_tar, tmp_path / "disk")
    untar(delta.path, tmp_path / "disk")
    (tmp_path / "disk/work").mkdir()
    (tmp_path / "work").symlink_to("disk/work")
    script = (
        "cd work && sh ../small.delta/apply.sh ../small ../new && "
        "sh ../new/install.sh --no-compile ../env && . ../env/bin/activate && "
        "python -c 'import more'"
    )
    run("sh", "-c", script, cwd=tmp_path)
    assert (tmp_path / "disk/env/bin/python").exists()
    assert not (tmp_path / "env").exists()
