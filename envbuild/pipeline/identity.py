"""What an image or a bundle was made from.

Each carries this, so that `run` can tell an outdated one.
"""

from collections.abc import Iterable
from typing import Literal

from envbuild.core.files import key_of
from envbuild.core.report import Record
from envbuild.core.target import Target
from envbuild.lock.model import Lock
from envbuild.source.packaging.job import Job

# Where a bundle and an image keep it.
IDENTITY_FILE = "identity.json"
IDENTITY_LABEL = "envbuild.identity"


class Identity(Record):
    """These are the hashes of a build's inputs. One that is None is unknown, and not compared."""

    format: Literal[1] = 1
    recipe: str
    smoke: str | None
    lock: str | None
    # The packages on disk that the recipe names. One from --source is the user's own choice.
    sources: dict[str, str]

    @classmethod
    def of(
        cls, recipe: Iterable[str | None], target: Target, lock: Lock | None, jobs: Iterable[Job]
    ) -> "Identity":
        """Hash a build's inputs. `recipe` are the hashes by which a lock knows its recipe."""
        variables = dict(target.variables)
        lock_hash = None
        if lock:
            # A lock of format 1 takes its checks from the catalog, which an upgrade may change.
            lock_hash = key_of(lock.model_dump(exclude={"format", "checks"}, exclude_defaults=True))
        return cls(
            recipe=key_of(list(recipe), target.name, variables, target.gpus, *target.slim_for),
            smoke=key_of(target.smoke),
            lock=lock_hash,
            sources={job.name: job.digest for job in jobs},
        )

    def difference(self, built: "Identity") -> str:
        """Say what else `built` was made from, for a message. Return "" if nothing differs."""
        if self.recipe != built.recipe or self.smoke not in (None, built.smoke):
            return "another recipe"
        if self.lock not in (None, built.lock):
            return "another lock"
        for name, digest in built.sources.items():
            if name in self.sources and self.sources[name] != digest:
                return f"other sources of {name}"
        return ""
