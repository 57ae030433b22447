"""`render`: a folder that plain `docker build` builds, with the files for a cluster."""

from pathlib import Path

from envbuild.core.events import step
from envbuild.core.files import link_or_copy, write_whole
from envbuild.image.assemble import assemble
from envbuild.image.dockerfile import context_files
from envbuild.pipeline.engines import choose_engine
from envbuild.pipeline.prepare import prepare
from envbuild.pipeline.request import Request
from envbuild.pipeline.settling import settle
from envbuild.pipeline.workshop import drop_core_image
from envbuild.publish.cluster import cluster_files
from envbuild.store.cache import open_cache
from envbuild.store.downloads import Downloader


def render_recipe(request: Request) -> list[Path]:
    """The text files written to OUT/NAME. The layers beside them are hard links, if possible."""
    folder = request.out / request.name
    with open_cache() as cache, cache.holding("make", request.name):
        downloader = Downloader(cache, offline=request.offline, folders=request.files)
        settled, client = settle(request, downloader), choose_engine(request)
        environment, _ = prepare(settled, downloader, client)
        drop_core_image(client, request.name)
        with step("layers"):
            files = context_files(assemble(environment, cache, settled.request.plan.base))
        layers = {folder / name: path for name, path in files.items() if isinstance(path, Path)}
        for target, layer in layers.items():
            target.parent.mkdir(parents=True, exist_ok=True)
            link_or_copy(layer, draft := target.with_suffix(".partial"))
            draft.replace(target)
            draft.unlink(missing_ok=True)  # renaming one link of a file onto another does nothing
    texts = {name: text.decode() for name, text in files.items() if isinstance(text, bytes)}
    texts |= cluster_files(settled.request.plan, request.name)
    for name, text in texts.items():
        write_whole(folder / name, text)
    for outdated in set(folder.glob("layers/" + "[0-9a-f]" * 16 + ".*")) - layers.keys():
        outdated.unlink()
    return [folder / name for name in texts]
