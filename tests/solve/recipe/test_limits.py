"""Each limit admits what is within it, and refuses the rest before memory or time is spent."""

import resource
import sys
from pathlib import Path

import pytest

from envbuild.core.document import MAX_BYTES, MAX_DEPTH, MAX_VALUES, parse_document
from envbuild.core.errors import InputError
from envbuild.solve.plan.check import check_recipe
from envbuild.solve.recipe.loader import load_cells
from tests.support.common import envbuild
from tests.support.recipes import plan, refusal, write


def names(count, prefix="p"):
    return "[" + ", ".join(f"{prefix}{number}" for number in range(count)) + "]"


def doubling(first, template):
    lines = (f"k{n}: &k{n} " + template.replace("@", f"*k{n - 1}") for n in range(1, 60))
    return "\n".join([f"k0: &k0 {first}", *lines])


TOO_MUCH = {
    "brackets": ("pip: " + "[" * 200_000, "nested more than 12 deep"),
    "dashes": ("- " * 100_000, "nested more than 12 deep"),
    "depth through aliases": (doubling("x", "[@]"), "nested more than 12 deep"),
    "aliases": (doubling("x", "[" + "@, " * 9 + "]"), "more than 20,000 values"),
    "merges": (doubling("{a: b}", "{<<: [" + "@, " * 20 + "]}"), "more than 20,000 values"),
    "long aliases": (f"a: &a {'x' * 100_000}\nsmoke: [{'*a, ' * 9000}]", "more than 20,000 values"),
    "own alias": ("pip: &a [*a]", "names no anchor"),
    "values": ("pip: [" + "a," * 100_000 + "]", "more than 20,000 values"),
    "packages": (f"pip: {names(15_000)}", "more than 2,000 packages"),
    "one value": ("torch: " + "1" * 200_000, "longer than 2000 characters"),
    "bounds": (f"pip: {names(1000, 'a!=')}", "more than 32 bounds"),
    "marker": ("pip: ['a; " + "(" * 900 + 'os_name=="x"' + ")" * 900 + "']", "not a requirement"),
    "axes": (
        "matrix:\n"
        + "".join(f"  {key}: {names(3000)}\n" for key in ("pip", "conda", "apt", "base")),
        "more than 256 cells",
    ),
    "cells": ("matrix:\n" + "- {cuda: cpu}\n" * 5000, "more than 256 cells"),
    "large cells": (f"pip: {names(1000)}\nmatrix: {{base: {names(256)}}}", "200,000 values"),
}


def _cap():
    resource.setrlimit(resource.RLIMIT_AS, (200 << 20, 200 << 20))
    resource.setrlimit(resource.RLIMIT_CPU, (20, 20))


capped = pytest.mark.skipif(sys.platform != "linux", reason="the memory cap needs Linux")


@capped
@pytest.mark.parametrize("kind", TOO_MUCH)
def test_too_much_is_refused_under_a_memory_cap(kind):
    text, cause = TOO_MUCH[kind]
    result = envbuild("check", write(text), expect=2, preexec_fn=_cap)
    assert cause in result.stderr
    assert result.stderr.startswith("r.yaml:")
    assert len(result.stderr) < 400


@capped
def test_a_huge_file_is_not_read():
    with Path("r.yaml").open("wb") as file:
        file.truncate(4 << 30)
    assert "larger than 256 KiB" in envbuild("check", "r.yaml", expect=2, preexec_fn=_cap).stderr


@capped
def test_the_largest_matrix_fits_the_same_cap():
    write(f"torch: 2.3.1\npip: {names(250)}\nmatrix: {{base: {names(256)}}}")
    assert envbuild("check", "r.yaml", preexec_fn=_cap).stdout.count("is fine") == 256


def test_the_edge_of_size():
    assert plan("cuda: cpu\n#".ljust(MAX_BYTES, "x")).cuda is None
    assert "larger than" in refusal("cuda: cpu\n#".ljust(MAX_BYTES + 1, "x")).cause


def test_the_edges_of_depth_and_values():
    assert parse_document("[" * MAX_DEPTH + "]" * MAX_DEPTH, "f")[1] == MAX_DEPTH
    with pytest.raises(InputError, match="nested"):
        parse_document("[" * MAX_DEPTH + "a" + "]" * MAX_DEPTH, "f")
    assert parse_document(names(MAX_VALUES - 1), "f")[1] == MAX_VALUES
    with pytest.raises(InputError, match="values"):
        parse_document(names(MAX_VALUES), "f")


def test_the_edges_of_packages_and_cells():
    assert "p1999" in plan(f"pip: {names(2000)}").pip
    assert "2,000 packages" in refusal(f"pip: {names(2000)}\nconda: [one]").cause
    assert len(load_cells(write(f"matrix: {{base: {names(256)}}}"))) == 256
    assert "256 cells" in refusal(f"matrix: {{base: {names(257)}}}").cause


def test_work_grows_no_faster_than_the_matrix():
    """In function calls, which do not depend on the machine."""

    def calls(cells):
        write(
            f"pytorch3d:\nmatrix: {{torch: [1.13, 2.3], cuda: [12.1], base: {names(cells // 2)}}}"
        )
        count = 0

        def tick(*_):
            nonlocal count
            count += 1

        sys.setprofile(tick)
        try:
            found = list(check_recipe("r.yaml"))
        finally:
            sys.setprofile(None)
        assert sum(one.ok for one in found) == cells // 2
        return count

    calls(2)  # reads the tables
    assert calls(60) <= 10 * calls(6)
