import pytest

from tests.support.common import forget_tables


@pytest.fixture(autouse=True)
def _own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("ENVBUILD_TABLES", "")


@pytest.fixture
def own_table(tmp_path, monkeypatch):
    """Make some text the user's table. Tables are read once, so they are forgotten around it."""

    def use(text):
        (tmp_path / "tables.yaml").write_text(text)
        monkeypatch.setenv("ENVBUILD_TABLES", str(tmp_path / "tables.yaml"))
        forget_tables()

    yield use
    forget_tables()
