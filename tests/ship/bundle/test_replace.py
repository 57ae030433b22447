"""`install.sh --replace` names what the user had added."""

from envbuild.build.install.inside.added import added_to
from tests.support.common import write_files
from tests.support.small_bundle import make_wheel, run


def test_replacing_names_what_pip_added(small_folder, tmp_path):
    install = ("sh", small_folder / "install.sh", "--no-compile", "--replace", tmp_path / "env")
    assert "you added" not in run(*install)
    wheel = make_wheel(tmp_path, "My_Tool", {"my_tool.py": ""})
    run(tmp_path / "env/bin/python", "-Im", "pip", "install", "--no-index", wheel)
    output = run(*install)
    assert "you added" in output
    assert "install them again:\n  pip install my-tool==1.0\n" in output


def test_each_way_to_add_a_package_is_found(tmp_path):
    editable = '{"url": "file:///my%20paper", "dir_info": {"editable": true}}'
    records = {
        "locked-1.dist-info/INSTALLER": "envbuild\n",
        "condas-1.dist-info/INSTALLER": "pip\n",
        "numpy-2.0.dist-info/INSTALLER": "uv\n",
        "new-1.dist-info/direct_url.json": editable,
        "odd-3.dist-info/direct_url.json": "[",
        "old-way.egg-link": "/paper/ops\n.",
        "pointops-0.0.0-py3.9-linux-x86_64.egg": "",
    }
    write_files(tmp_path / "lib/python3.9/site-packages", records)
    write_files(tmp_path, {"conda-meta/a.json": '{"files": ["lib/condas-1.dist-info/RECORD"]}'})
    assert [one.requirement for one in added_to(tmp_path)] == [
        *("-e '/my paper'", "numpy==2.0", "odd==3", "-e /paper/ops", "pointops==0.0.0")
    ]
