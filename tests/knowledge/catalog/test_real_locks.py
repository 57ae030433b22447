"""Every entry locks against the real indexes, or `check` refuses it and says why."""

import pytest

from envbuild.knowledge.catalog.search import known_packages
from envbuild.lock.io import read_lock
from envbuild.lock.provided import installed_versions
from envbuild.pipeline.commands.lock import LockOptions, lock_recipe
from envbuild.solve.plan.check import check_recipe
from tests.support.common import write_recipe
from tests.support.recipes import load_plan

pytestmark = pytest.mark.full

ENTRIES = sorted({entry.name for entry in known_packages().values()} - {"torch", "numpy"})
TORCHES = ("1.13.1", "2.1.2", "2.4.1", "2.8.0")
REFUSED = {
    **{("emd", torch): "namesake" for torch in TORCHES},
    ("torchmcubes", "1.13.1"): "package-mismatch",
    ("torchmcubes", "2.1.2"): "package-mismatch",  # it needs nvcc 12.4
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Shared, so that a lock takes Python and the compilers from its neighbours."""
    return tmp_path_factory.mktemp("locks")


@pytest.mark.parametrize("name", ENTRIES)
@pytest.mark.parametrize("torch", TORCHES)
def test_it_locks_or_is_refused(folder, name, torch):
    (folder / torch).mkdir(exist_ok=True)
    fields = {"torch": torch, "gpus": "A100", "packages": [name]}
    recipe = str(write_recipe(folder / torch / f"{name}.yaml", **fields))
    (verdict,) = check_recipe(recipe)
    errors = [finding for finding in verdict.findings if finding.severity == "error"]
    assert [error.code for error in errors][:1] == [*filter(None, [REFUSED.get((name, torch))])], (
        errors
    )
    if errors:
        assert name in errors[0].cause and errors[0].fix
        return
    plan = load_plan(recipe)
    if plan.torch_source == "pytorch" or any(source.kind == "git" for source in plan.sources):
        pytest.skip("it needs more than pip's and conda's indexes")
    (summary,) = lock_recipe(recipe, LockOptions())
    lock, entry = read_lock(summary.lock), known_packages()[name]
    present = {*installed_versions(lock), *(source.name for source in lock.sources)}
    if name == "pykeops":  # keopscore has C++ and no wheel, and pykeops 1 does without it
        assert "keopscore" in present
    assert lock.torch.version.startswith(torch)
    assert len(present & {name, *entry.builds}) == 1
