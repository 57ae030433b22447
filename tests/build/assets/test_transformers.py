"""transformers must find the models that an environment carries."""

import pytest

from envbuild.core.errors import EnvbuildError
from envbuild.lock.io import read_lock
from envbuild.lock.model import Asset
from envbuild.store.asset_downloads import asset_downloads
from tests.support import tiny
from tests.support.common import statuses


def test_a_lock_with_an_old_transformers_is_refused_before_any_download():
    lock = read_lock(tiny.LOCK)
    old = lock.wheels[0].model_copy(update={"name": "transformers", "version": "4.21.3"})
    lock = lock.model_copy(update={"wheels": (old,)})
    assert asset_downloads(lock, {}) == []
    model = Asset.model_construct(kind="hf", name="lab/model", files=())
    with pytest.raises(EnvbuildError, match=r"transformers 4\.21\.3"):
        asset_downloads(lock.model_copy(update={"assets": (model,)}), {})


@pytest.mark.full
def test_the_oldest_transformers_that_is_allowed_finds_them_and_the_check_asks_it(lab, hub):
    hub.push("lab/model", {"config.json": b"{}"}, "v1")
    fields = {"pip": ["transformers==4.22.2"], "assets": [{"hf": "lab/model", "rev": "v1"}]}
    lab.write(**fields)
    only = ("--engine", "host")
    assert statuses(lab.make(*only))["huggingface envbuild_assets"] == "passed"
    lab.write(**fields, env={"TRANSFORMERS_CACHE": "/tmp/elsewhere"})
    assert statuses(lab.make(*only, expect=1))["huggingface envbuild_assets"] == "failed"
