import json
import re

import pytest
from packaging.requirements import Requirement

from envbuild.core.errors import InputError
from envbuild.lock.io import dump_lock, parse_lock, read_lock
from envbuild.lock.provided import provided_by
from envbuild.solve.plan.completing import completed
from envbuild.solve.plan.locks import list_shipped, plan_with_lock
from tests.support.common import ROOT
from tests.support.recipes import load_plan

LOCKS = {path.name.removesuffix(".lock.json"): path for path in sorted(ROOT.glob("lockfiles/*"))}
TEXT = LOCKS["cpu-pt200"].read_text()


def test_only_recipes_on_pytorchs_own_index_lack_a_current_lock():
    for listing in list_shipped():
        elsewhere = load_plan(listing.name).torch_source == "pytorch"
        assert listing.lock == "current" or (elsewhere and listing.lock == "not yet"), listing.name
        assert listing.lock == "current" or "Not yet locked" in listing.proven


@pytest.mark.parametrize("name", LOCKS)
def test_a_shipped_lock_names_no_index_and_keeps_the_recipes_bounds(name):
    text, lock, plan = (
        LOCKS[name].read_text(),
        read_lock(LOCKS[name]),
        plan_with_lock(load_plan(name).cell).plan,
    )
    assert dump_lock(lock) == text
    assert lock.format == 3 and not lock.own_rows
    assert "://" not in dump_lock(lock.model_copy(update={"sources": ()}))
    assert lock == completed(lock, plan), "the catalog has changed: lock it again"
    conda = {package.name: package for package in lock.conda}
    wheels = {wheel.name: wheel.version for wheel in lock.wheels}
    assert not provided_by(lock.conda).keys() & wheels.keys()
    versions = {key: one.version for key, one in conda.items()} | provided_by(lock.conda) | wheels
    assert versions["torch"].partition("+")[0] == plan.torch
    if "pytorch" in conda:
        build = f"cuda{plan.cuda.replace('.', '')}" if plan.cuda else "cpu"
        assert f"-{build}" in conda["pytorch"].file
    for bound in map(Requirement, plan.constraints):
        assert bound.name not in versions or versions[bound.name] in bound.specifier, bound
    assert not [key for key in conda if re.match(r"(gcc|gxx|cuda-nvcc)(_|$)", key)]
    assert not lock.toolchain.nvcc or lock.toolchain.nvcc[:2] == plan.cuda[:2]


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (TEXT.replace('"wheels"', "<<<<<<< HEAD\n"), r"x\.json:\d+: the lock is damaged"),
        (json.dumps({"format": 4}), "Upgrade envbuild"),
        (TEXT.replace('"address": "', '"address": "../', 1), "damaged at sources.0.address"),
        (TEXT.replace('"kind"', '"subdir": "../up", "kind"', 1), "leads out of the source"),
        (TEXT.replace('"file": "', '"file": "../', 1), "damaged at micromamba.file"),
        (TEXT.replace('"sha256": "', '"sha256": "0', 1), "damaged at micromamba.sha256"),
        (json.dumps([]), "damaged at its top"),
        ("[" * 100_000, "damaged"),
        (" " * (17 << 20), "at most 16 MiB"),
    ],
    ids=["conflict", "newer", "address", "subdir", "path", "hash", "list", "deep", "large"],
)
def test_a_bad_lock_is_refused(text, said):
    with pytest.raises(InputError, match=said):
        parse_lock(text.encode(), "x.json")
