import textwrap

import pytest

from envbuild.port.devices.folder import scan_folder


@pytest.fixture
def scan(tmp_path):
    """Scan one script."""

    def run(source, *, fix=False, name="script.py"):
        (tmp_path / name).write_bytes(textwrap.dedent(source).encode())
        return scan_folder(tmp_path, fix=fix).findings

    return run


@pytest.fixture
def fixed(scan, tmp_path):
    """A script after --fix, which a second run must leave as it is."""

    def run(source, *, name="script.py"):
        findings = scan(source, fix=True, name=name)
        assert [each for each in findings if each.fixed]
        text = (tmp_path / name).read_bytes()
        assert not [each for each in scan_folder(tmp_path).findings if each.fixable]
        return text.decode()

    return run
