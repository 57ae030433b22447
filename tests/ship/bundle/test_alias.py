import pytest

from envbuild.core.errors import EnvbuildError
from envbuild.ship.bundle import alias


@pytest.fixture
def links(tmp_path, monkeypatch):
    """The folder of links, moved to where no other run uses it."""
    monkeypatch.setattr(alias, "_TEMPORARY", tmp_path)
    link = alias.installable_path(tmp_path / "my cache")
    link.unlink()
    return link.parent


def test_a_plain_path_needs_no_link(links, tmp_path):
    assert alias.installable_path(tmp_path / "环境") == tmp_path / "环境"
    assert not list(links.iterdir())


@pytest.mark.parametrize("fault", ["open to all", "a link"])
def test_a_folder_that_others_could_change_is_refused(links, tmp_path, fault):
    if fault == "a link":
        links.symlink_to(links.rename(tmp_path / "elsewhere"))
    else:
        links.chmod(0o777)
    with pytest.raises(EnvbuildError, match="not yours alone\nSet ENVBUILD_CACHE"):
        alias.installable_path(tmp_path / "my cache")
    assert not list(links.iterdir())
