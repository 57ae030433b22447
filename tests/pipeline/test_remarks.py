"""A recipe's gaps and departures become the findings of every build."""

import pytest

from envbuild.init.recipe_file import sealed
from envbuild.init.run import init
from envbuild.lock.io import read_lock
from envbuild.pipeline.remarks import recorded_findings
from envbuild.pipeline.steps.plan import check_names
from tests.support.common import request_for, write_files, write_recipe
from tests.support.tiny import FIELDS, LOCK

GAPS = [{"name": "emd2", "what": "it does not build"}, {"name": "net-pth", "what": "it is gone"}]


@pytest.mark.parametrize(
    ("keys", "without", "still_open"),
    [
        ({}, [], ["emd2", "net-pth"]),
        ({"env": {"AN_UNRELATED": "edit"}}, [], ["emd2", "net-pth"]),
        ({}, ["EMD2", "net.pth"], []),
        ({"pip": ["emd2"]}, [], ["net-pth"]),
        ({"assets": [{"torch_hub": "https://example.org/net.pth"}]}, [], ["emd2"]),
        ({"gaps": []}, [], []),
    ],
)
def test_a_gap_stands_until_it_is_filled_or_accepted(tmp_path, keys, without, still_open):
    recipe = write_recipe(tmp_path / "r.yaml", **FIELDS | {"gaps": GAPS} | keys)
    request = request_for(recipe, tmp_path, without=without)
    check_names(request)
    assert [
        finding.package for finding in recorded_findings(request, read_lock(LOCK))
    ] == still_open


def test_a_list_that_changed_since_init_is_a_departure(tmp_path):
    write_files(tmp_path, {"train.py": "import six", "requirements.txt": "six==1.15.0"})
    request = request_for(init(tmp_path, gpus=["H100"]).file, tmp_path)
    assert recorded_findings(request, read_lock(LOCK)) == []
    write_files(tmp_path, {"requirements.txt": "six==1.16.0"})
    [finding] = recorded_findings(request, read_lock(LOCK))
    assert (finding.kind, finding.file) == ("departure", "requirements.txt")
    assert "init --force" in finding.fix


def test_a_recipe_from_before_gaps_were_recorded_says_so(tmp_path):
    write_files(tmp_path, {"envbuild.yaml": sealed("gpus: H100\nproject: .\n")})
    [finding] = recorded_findings(request_for(tmp_path, tmp_path), read_lock(LOCK))
    assert finding.code == "recipe-outdated"
