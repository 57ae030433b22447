"""Choose where commands run."""

from typing import TYPE_CHECKING

from envbuild.core.errors import EnvbuildError
from envbuild.core.events import note
from envbuild.pipeline.request import Request

if TYPE_CHECKING:
    from docker import DockerClient


def choose_engine(request: Request) -> "DockerClient | None":
    """Docker's client, or None for the host engine."""
    from envbuild.engine.docker import connect

    client = None if request.engine == "host" else connect()
    if client is None:
        needs = {"--engine docker": request.engine == "docker", "--dockerfile": request.dockerfile}
        for flag in (flag for flag, asked in needs.items() if asked):
            fix = f"Start Docker and check `docker info`, or drop {flag}."
            raise EnvbuildError(f"{flag} needs Docker, which is not in use", fix)
        if request.engine is None:
            note("Docker does not answer, so the host engine compiles and tests")
    return client
