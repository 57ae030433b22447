"""Jupyter and TensorBoard with their default settings, behind `run -p`, in Chromium."""

import shutil

import pytest

from tests.run.servers import free_port, serving

pytestmark = [pytest.mark.full, pytest.mark.usefixtures("docker_client")]

EVENTS = """
from tensorboard.summary import Writer
writer = Writer("runs/first")
for step in range(5):
    writer.add_scalar("chamfer", 1 / (step + 1), step)
writer.close()
"""


@pytest.fixture(scope="module")
def page():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not installed")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium).new_page()
        page.set_default_timeout(180_000)
        yield page


@pytest.fixture(scope="module")
def with_servers(page, make_project):
    return make_project(pip=["jupyterlab", "tensorboard"])


def test_a_notebook_runs_in_jupyter(page, with_servers):
    port = free_port()
    server = ("jupyter", "lab", "--allow-root", "--IdentityProvider.token=secret")
    with serving(with_servers, port, "-p", f"{port}:8888", "--", *server):
        page.goto(f"http://127.0.0.1:{port}/lab?token=secret")
        page.locator('.jp-LauncherCard[data-category="Notebook"]').click()
        page.get_by_text("| Idle").wait_for()
        page.locator(".jp-Notebook .cm-content").fill("import numpy; numpy.arange(10).sum() * 1001")
        page.keyboard.press("Shift+Enter")
        assert "45045" in page.locator(".jp-OutputArea-output").inner_text()
    assert (with_servers.folder / "Untitled.ipynb").exists()


def test_tensorboard_shows_a_run(page, with_servers):
    port = free_port()
    with_servers.python(EVENTS)
    with serving(with_servers, port, "-p", f"{port}:6006", "--", "tensorboard", "--logdir", "runs"):
        page.goto(f"http://127.0.0.1:{port}/")
        assert "chamfer" in page.locator("scalar-card").first.inner_text()
