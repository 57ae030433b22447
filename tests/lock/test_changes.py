"""What differs between two locks."""

from envbuild.lock.changes import changes_between
from envbuild.lock.io import read_lock
from envbuild.lock.model import Source
from tests.support.tiny import LOCK


def test_a_new_build_or_commit_of_the_same_version_is_a_change():
    lock = read_lock(LOCK)
    git = Source(name="ops", kind="git", version="1", commit="a" * 40)
    first, *others = lock.conda
    rebuilt = first.model_copy(update={"file": "rebuilt.conda", "sha256": "0" * 64})
    old = lock.model_copy(update={"sources": (git,)})
    new = lock.model_copy(
        update={
            "conda": (rebuilt, *others),
            "sources": (git.model_copy(update={"commit": "b" * 40}),),
            "base": lock.base[1:],
        }
    )
    assert changes_between(old, old) == []
    assert [(one.kind, one.name, one.old, one.new) for one in changes_between(old, new)] == [
        ("source", "ops", "a" * 10, "b" * 10),
        ("conda", first.name, first.file, "rebuilt.conda"),
        ("debian", lock.base[0].name, lock.base[0].version, None),
    ]
