"""Turn an environment into an image's layers, in the cache."""

from envbuild.build.install.environment import Environment
from envbuild.core.events import step
from envbuild.engine.image import Image
from envbuild.lock.io import dump_lock
from envbuild.pipeline.build import Build
from envbuild.pipeline.identity import IDENTITY_LABEL
from envbuild.ship.image.assemble import assemble


def make_layers(build: Build, environment: Environment, *, to_ship: bool = True) -> Image:
    """Return the environment's image, labelled with what it was made from. It is not yet loaded.

    Only an image `to_ship` gets the SBOM, for which every package has to be opened.
    """
    with step("layers"):
        labels = {IDENTITY_LABEL: build.identity.model_dump_json()}
        records = None if to_ship else {"lock.json": dump_lock(environment.locked).encode()}
        return assemble(environment, build.cache, labels, records)
