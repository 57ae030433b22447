import os

import pytest
from huggingface_hub import constants

from tests.build.assets.hub import running_hub


@pytest.fixture
def hub(mirror, monkeypatch, tmp_path):
    """For this process, which has read the settings already, and for those that it starts."""
    with running_hub(mirror) as server:
        home = tmp_path / "hf-home"
        settings = {"HF_HUB_CACHE": str(home / "hub"), "HF_TOKEN_PATH": str(home / "token")}
        for name, value in (settings | {"HF_ENDPOINT": server.url, "HF_HOME": str(home)}).items():
            monkeypatch.setenv(name, value)
        template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, server.url)
        settings |= {"ENDPOINT": server.url, "HUGGINGFACE_CO_URL_TEMPLATE": template}
        for name, value in settings.items():
            monkeypatch.setattr(constants, name, value)
        for name in ("HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"):
            monkeypatch.delenv(name, raising=False)
        monkeypatch.setenv("no_proxy", f"localhost,{os.environ['no_proxy']}")
        yield server
