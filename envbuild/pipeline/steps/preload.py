"""Load an image's lower layers into Docker while the upper ones are unpacked and compiled."""

import threading
from collections.abc import Sequence
from concurrent.futures import CancelledError, Future
from contextlib import suppress

from envbuild import __version__
from envbuild.core.errors import EnvbuildError
from envbuild.engine.image import VERSION_LABEL, Image, Layer
from envbuild.pipeline.build import Build, image_name

# The tag that holds those layers until the whole image does.
PRELOADED = "preloaded"
# A build that has little to do is done before the first look.
_SECONDS_BETWEEN_LOOKS = 1


class Preloader:
    """This only saves time: the image's own load sends whatever Docker still lacks.

    A build that fails does not wait for it, and what it has loaded serves the next try.
    """

    def __init__(self, build: Build, *, only_system: bool = False) -> None:
        """Prepare to load an image, or `only_system` for one that mounts its environment."""
        self._build = build
        self._only_system = only_system
        self._has_ended = threading.Event()

    def start(self, system: Sequence[Future[Layer]], lower: Sequence[Future[Layer]]) -> None:
        """Load layers as they become ready: Debian's `system`, or all the `lower` ones."""
        coming = system if self._only_system else lower
        build, options = self._build, self._build.options
        is_built_by_docker = options.dockerfile or build.lock.base_image
        if options.image and build.engine.holds_images and not is_built_by_docker:
            threading.Thread(target=self._load_as_they_come, args=(coming,), daemon=True).start()

    def close(self) -> None:
        """Start no further load."""
        self._has_ended.set()

    def _load_as_they_come(self, coming: Sequence[Future[Layer]]) -> None:
        build = self._build
        tag, loaded_count = image_name(build.name, PRELOADED), 0
        # The build meets the same fault itself, and reports it.
        with suppress(EnvbuildError, OSError, CancelledError):
            while loaded_count < len(coming) and not self._has_ended.wait(_SECONDS_BETWEEN_LOOKS):
                with build.cache.holding(PRELOADED, build.name):
                    ready = _ready_from_bottom(coming)
                    if len(ready) > loaded_count and not self._has_ended.is_set():
                        build.engine.load(Image(tag, ready, {}, {VERSION_LABEL: __version__}))
                        loaded_count = len(ready)


def wait_for_preloading(build: Build) -> None:
    """Wait for a load that a closed `Preloader` still has under way."""
    with build.cache.holding(PRELOADED, build.name):
        pass


def _ready_from_bottom(coming: Sequence[Future[Layer]]) -> tuple[Layer, ...]:
    ready = []
    for future in coming:
        if not future.done() or future.exception():
            break
        ready.append(future.result())
    return tuple(ready)
