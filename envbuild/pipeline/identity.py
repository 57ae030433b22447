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

FILE = "identity.json"
LABEL = "envbuild.identity"


class Identity(Record):
    """The hashes of the inputs. One that is unknown on this machine is None, and not compared."""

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
        """`recipe` are the hashes by which a lock knows its recipe."""
        return cls(
            recipe=key_of(
                list(recipe), target.name, dict(target.variables), target.gpus, *target.slim_for
            ),
            smoke=key_of(target.smoke),
            # A lock of format 1 takes its checks from the catalog, which an upgrade may change.
            lock=lock
            and key_of(lock.model_dump(exclude={"format", "checks"}, exclude_defaults=True)),
            sources={job.name: job.digest for job in jobs},
        )

    def difference(self, built: "Identity") -> str:
        """What has changed since `built` was made; empty if nothing has."""
        if self.recipe != built.recipe or self.smoke not in (None, built.smoke):
            return "another recipe"
        if self.lock not in (None, built.lock):
            return "another lock"
        changed = (
            name for name, key in built.sources.items() if self.sources.get(name, key) != key
        )
        return next((f"other sources of {name}" for name in changed), "")
