"""Choose the engine."""

from pathlib import Path

from envbuild.core.errors import EnvbuildError
from envbuild.engine.host import HostEngine
from envbuild.engine.protocol import Engine, EngineName


def choose_engine(asked: EngineName | None, folder: Path) -> tuple[Engine, str]:
    """Return the engine that was asked for. By default that is Docker, if it can mount `folder`.

    The second value says why the default fell back to the host, and is otherwise empty.
    """
    if asked == "host":
        return HostEngine(), ""
    # Imported here because the docker SDK is slow to load.
    from envbuild.engine.daemon import connect
    from envbuild.engine.docker import DockerEngine

    client = connect()
    if client is None:
        reason = "Docker does not answer"
    else:
        engine = DockerEngine(client)
        if engine.sees(folder):
            return engine, ""
        reason = "Docker runs on another machine, and cannot mount this one's folders"
    if asked:
        raise needs_docker("--engine docker", reason)
    return HostEngine(), reason


def needs_docker(flag: str, reason: str) -> EnvbuildError:
    """Return the error for an option that cannot work on the host engine."""
    cause = f"{flag} needs Docker, which is not in use"
    if reason:
        cause += f": {reason}"
    return EnvbuildError(cause, f"Start Docker and check `docker info`, or drop {flag}.")
