"""Turn an environment into an image's layers, in the cache."""

from envbuild.build.install.environment import Environment
from envbuild.core.events import step
from envbuild.engine.image import Image
from envbuild.pipeline.build import Build
from envbuild.pipeline.identity import IDENTITY_LABEL
from envbuild.ship.image.assemble import assemble


def make_layers(build: Build, environment: Environment) -> Image:
    """Return the environment's image, labelled with what it was made from. It is not yet loaded."""
    with step("layers"):
        labels = {IDENTITY_LABEL: build.identity.model_dump_json()}
        return assemble(environment, build.cache, labels)
