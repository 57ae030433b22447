"""Turn an environment into an image's layers, in the cache."""

from envbuild.build.install.environment import Environment
from envbuild.core.events import step
from envbuild.engine.image import Image
from envbuild.pipeline.build import Build
from envbuild.pipeline.identity import LABEL
from envbuild.ship.image.assemble import assemble


def make_layers(build: Build, environment: Environment) -> Image:
    with step("layers"):
        return assemble(environment, build.cache, {LABEL: build.identity.model_dump_json()})
