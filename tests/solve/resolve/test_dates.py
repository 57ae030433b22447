"""`as_of`, and sdists whose setup.py fails, with the real uv."""

import json

import pytest

from envbuild.core.events import Notice, listening
from envbuild.core.platform import Platform
from envbuild.solve.plan.sources import sources_question
from envbuild.solve.resolve.pip import PipRequest, PipSolver
from envbuild.solve.resolve.sources import pin_source
from envbuild.store.downloads import Downloader
from envbuild.store.indexes import ListedFile, Page
from tests.support import tiny
from tests.support.common import commit_all, write_files, write_recipe
from tests.support.dated_index import publish, publish_sdist, use_index
from tests.support.recipes import load_plan

pytestmark = pytest.mark.heavy


@pytest.fixture
def locked(mirror, empty_cache, monkeypatch):
    use_index(mirror, empty_cache, monkeypatch)

    def solve(day, *requirements, **more):
        solve.solver = PipSolver(Downloader(empty_cache), "3.9", "2.17", Platform.X86_64, day)
        solve.files = solve.solver.solve(PipRequest(requirements, **more))
        return {file.name: file.version for file in solve.files}

    return solve


def yearly(mirror, *names):
    """Version 21 came out in June 2021, and so on."""
    for name in names:
        for year in range(21, 26):
            publish(mirror, name, str(year), f"20{year}-06-01")


def test_old_code_gets_the_dependencies_of_its_day(mirror, locked):
    publish(mirror, "diffusers", "0.11.1", "2022-12-20", "hub>=21")
    yearly(mirror, "hub")
    assert locked(None, "diffusers==0.11.1")["hub"] == "25"
    assert locked("2023-01-15", "diffusers==0.11.1")["hub"] == "22"
    assert locked("2023-06-01", "diffusers")["hub"] == "23"


def test_what_a_pin_needs_is_of_the_pins_own_day(mirror, locked):
    publish(mirror, "board", "2.3.0", "2022-07-01", "messages", "plots")
    publish(mirror, "messages", "3", "2022-06-01", "codecs")
    publish(mirror, "messages", "4", "2023-06-01", "codecs")
    yearly(mirror, "codecs", "plots", "tqdm")
    found = locked("2024-07-01", "board==2.3.0", "plots", "tqdm")
    assert found == {"board": "2.3.0", "messages": "3", "codecs": "22", "plots": "24", "tqdm": "24"}


def test_a_pin_older_than_the_python_gets_the_last_of_each_series(mirror, locked):
    publish(mirror, "board", "1", "2019-07-01", "messages")
    for version, day in (("3.1", "2019-06-01"), ("3.9", "2020-06-01"), ("4", "2021-01-01")):
        publish(mirror, "messages", version, day)
    assert locked("2024-07-01", "board==1")["messages"] == "3.9"


def test_the_day_outweighs_an_earlier_lock(mirror, locked):
    yearly(mirror, "hub")
    assert locked("2023-01-15", "hub", preferred={"hub": "24"}) == {"hub": "22"}


def test_a_later_torch_moves_only_what_it_needs(mirror, locked):
    publish(mirror, "torch", "2.1.2", "2023-12-14", "sympy", "numpy")
    yearly(mirror, "sympy", "numpy", "tqdm")
    expected = {"torch": "2.1.2", "sympy": "23", "numpy": "21", "tqdm": "21"}
    assert locked("2022-03-11", "torch==2.1.2", "sympy", "numpy", "tqdm") == expected


def test_a_bound_moves_a_package_as_little_as_it_can(mirror, locked):
    publish(mirror, "viewer", "1", "2024-07-01", "plots>=23")
    yearly(mirror, "plots", "meshes", "points")
    found = locked("2022-07-01", "viewer==1", "plots", "meshes>=23", "points<22")
    assert found == {"viewer": "1", "plots": "24", "meshes": "23", "points": "21"}


def test_the_first_wheel_goes_before_an_sdist_of_the_day(mirror, locked):
    publish_sdist(mirror, "masks", "1", "2021-01-01", code="raise SystemExit(1)")
    for version, day in (("2", "2023-01-01"), ("3", "2024-01-01")):
        publish(mirror, "masks", version, day, tags="cp39-cp39-manylinux2014_x86_64")
    assert locked("2022-01-01", "masks") == {"masks": "2"}


def test_no_day_is_before_that_of_the_python(mirror, locked):
    for version, day in (("1", "2018-01-01"), ("2", "2021-03-01"), ("3", "2021-05-01")):
        publish(mirror, "graphs", version, day)
    assert locked("2018-06-01", "graphs") == {"graphs": "2"}


def test_an_index_with_no_times_gets_one_warning(mirror, locked):
    yearly(mirror, "hub")
    publish(mirror, "labs", "1", None)
    publish(mirror, "labs", "2", None)
    with listening((events := []).append):
        assert locked("2022-07-01", "labs", "hub") == {"labs": "2", "hub": "22"}
    text = "the index gives no upload times, so `as_of` does not hold for labs"
    assert [event for event in events if isinstance(event, Notice)] == [Notice(text, warning=True)]


def test_times_are_read_from_json_too():
    file = {"filename": "a-1.zip", "upload-time": "2020-01-02T03:04:05Z", "yanked": "bad"}
    page = Page("index", "a", text=json.dumps({"files": [file | {"requires-python": ">=3"}]}))
    assert page.listing() == [ListedFile("a-1.zip", "2020-01-02", ">=3", is_yanked=True)]


def test_an_sdist_whose_metadata_fails_is_read_instead(mirror, locked):
    publish(mirror, "trainer", "1", None, "board")
    publish_sdist(mirror, "board", "0.2", None, "hub<23", code="import pkg_resources")
    yearly(mirror, "hub")
    assert locked(None, "trainer") == {"trainer": "1", "board": "0.2", "hub": "22"}
    assert locked.solver.unrun.undeclared(locked.files[0]) == ("setuptools<81",)


def test_the_sklearn_that_refuses_is_passed_over(mirror, locked):
    publish(mirror, "viewer", "1", None, "sklearn")
    publish(mirror, "sklearn", "0.0", None)
    publish_sdist(mirror, "sklearn", "0.0.post12", None, code="raise SystemExit('deprecated')")
    assert locked(None, "viewer") == {"viewer": "1", "sklearn": "0.0"}


def test_a_repository_with_no_rev_is_pinned_at_the_commit_of_the_day(
    tmp_path, empty_cache, monkeypatch
):
    def pinned(**fields):
        plan = load_plan(str(write_recipe(tmp_path / "r.yaml", **tiny.FIELDS | fields)))
        pin = pin_source(plan, plan.sources[0], None, Downloader(empty_cache))
        return days[pin.commit], sources_question(plan)

    folder, days = tmp_path / "ops", {}
    for day in ("2021-06-01", "2022-06-01", "2023-06-01"):
        monkeypatch.setenv("GIT_COMMITTER_DATE", f"{day}T12:00:00Z")
        commit_all(write_files(folder, {"setup.py": f"# {day}"}), day)
        days[(folder / ".git/refs/tags" / day).read_text().strip()] = day
    head = {"ops": {"git": folder.as_uri()}}
    asked = ("2022-06-01", "2022-05-31", "2020-01-01")
    commits, questions = zip(*(pinned(packages=head, as_of=day) for day in asked), strict=True)
    assert commits == ("2022-06-01", "2021-06-01", "2023-06-01") and len(set(questions)) == 3
    tagged = {"ops": {"git": folder.as_uri(), "rev": "2023-06-01"}}
    assert pinned(packages=tagged, as_of="2022-06-01")[0] == "2023-06-01"
