"""Ask whether PyTorch's own index can be reached, before a recipe comes to depend on it."""

from envbuild.core.errors import EnvbuildError
from envbuild.core.events import warn
from envbuild.solve.plan.choice import Choice
from envbuild.store import uv


def torch_index_answers(choice: Choice) -> bool:
    """Return whether the index, or the user's mirror of it, offers the chosen build."""
    build = choice.build
    folder = "cu" + "".join(str(build.cuda).split(".")[:2])
    target = (
        f"--python-version={choice.python}",
        f"--python-platform={build.platform.machine}-manylinux_2_28",
    )
    try:
        uv.torch_releases([f"torch=={build.torch}"], folder, *target)
    except EnvbuildError:
        warn(
            f"only PyTorch's own index has {build}, and it cannot be reached, so the nearest other "
            "set is taken. To have that one, name a mirror in ENVBUILD_TORCH_INDEX and run "
            "`envbuild init --force`."
        )
        return False
    return True
