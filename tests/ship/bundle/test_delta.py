import os
from dataclasses import replace
from pathlib import Path

import pytest

from envbuild.core.errors import InputError
from envbuild.ship.bundle.pack import write_bundle
from envbuild.ship.bundle.verify import verify_bundle
from tests.support.common import envbuild
from tests.support.small_bundle import (
    fake_programs,
    flip,
    make_wheel,
    run,
    snapshot,
    untar,
    with_wheel,
)


@pytest.fixture(scope="module")
def grown(small, tmp_path_factory):
    """One wheel more, and one fewer."""
    wheel = make_wheel(tmp_path_factory.mktemp("wheel"), "added", {"added.py": "#" * 50_000})
    return with_wheel(replace(small, built=small.built[:1]), wheel)


@pytest.fixture
def delta_tar(grown, cache, small_tar, tmp_path):
    return Path(write_bundle(grown, cache, tmp_path / "out", since=small_tar)[0].path)


def test_a_delta_is_tiny_and_makes_the_whole_bundle(
    grown, cache, delta_tar, small_folder, tmp_path
):
    (whole,) = write_bundle(grown, cache, tmp_path / "out")
    assert delta_tar.stat().st_size < whole.size / 400
    assert verify_bundle(delta_tar, small_folder).findings == ()
    apply = ["sh", untar(delta_tar, tmp_path) / "apply.sh", small_folder, "new one"]
    killer = fake_programs(tmp_path / "out", mv="kill -KILL 0")
    run(*apply, cwd=tmp_path, env=killer, expect=-9, start_new_session=True)
    assert not (tmp_path / "new one").exists()
    run(*apply, cwd=tmp_path)
    assert sorted(os.listdir(tmp_path)) == ["new one", "out", "small.delta"]
    assert snapshot(tmp_path / "new one") == snapshot(untar(whole.path, tmp_path))
    assert not verify_bundle(small_folder).failed
    assert "exists" in run(*apply, cwd=tmp_path, expect=2)


def test_deltas_chain_and_refuse_the_wrong_base(small, cache, delta_tar, small_folder, tmp_path):
    back = Path(write_bundle(small, cache, tmp_path / "back", since=delta_tar)[0].path)
    assert not verify_bundle(back, delta_tar).failed
    assert "wrong base" in envbuild("verify", back, "--base", small_folder, expect=1).stdout
    second = untar(back, tmp_path / "back") / "apply.sh"
    assert "wrong base" in run("sh", second, small_folder, tmp_path / "third", expect=1)
    assert "Unpack" in run("sh", second, delta_tar, tmp_path / "third", expect=2)
    run("sh", untar(delta_tar, tmp_path) / "apply.sh", small_folder, tmp_path / "second")
    run("sh", second, tmp_path / "second", tmp_path / "third")
    assert snapshot(tmp_path / "third") == snapshot(small_folder)


def test_damage_to_either_side_is_named(delta_tar, folder_copy, tmp_path):
    delta = untar(delta_tar, tmp_path)
    apply = ["sh", delta / "apply.sh", folder_copy, tmp_path / "new"]
    flip(folder_copy / "tools/micromamba")
    assert f"in {folder_copy}:\n  tools/micromamba is damaged" in run(*apply, expect=1)
    (finding,) = verify_bundle(delta, folder_copy).findings
    assert finding.file == f"{folder_copy}/tools/micromamba"
    flip(delta / "changed/requirements.txt")
    assert "changed/requirements.txt is damaged" in run(*apply, expect=1)
    assert sorted(os.listdir(tmp_path)) == ["copy", "out", "small.delta"]


def test_what_cannot_be_a_base_is_refused(small, cache, tmp_path):
    lock = small.lock.model_copy(update={"wheels": ()})
    unrelated = replace(small, lock=lock, built=(), name="unrelated")
    (output,) = write_bundle(unrelated, cache, tmp_path, form="wheels")
    cases = {output.path: "wrong base", __file__: "not a plain tar", tmp_path / "x": "no such file"}
    for since, said in cases.items():
        with pytest.raises(InputError, match=said):
            write_bundle(small, cache, tmp_path / "out", since=Path(since))
    assert not (tmp_path / "out").exists()
