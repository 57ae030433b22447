"""What `init` reports once it has asked the conda-forge channel."""

from envbuild.init.channel import ask_channel
from envbuild.init.run import init
from tests.support.channel import LoopbackChannel
from tests.support.common import write_files


def test_a_set_that_the_channel_has_is_not_called_unknown(mirror, monkeypatch, tmp_path):
    channel = LoopbackChannel(mirror)
    channel.take_over(monkeypatch, tmp_path)
    # torch's makers never built this release for this Python.
    channel.add("python-3.12.1-h1_0")
    channel.add("pytorch-2.1.2-cpu_mkl_py312h1_0", "python >=3.12,<3.13.0a0")
    paper = write_files(tmp_path / "paper", {"requirements.txt": "python==3.12\ntorch==2.1.2"})
    written = init(paper, gpus=["cpu"], ask_channel=ask_channel)
    assert (written.torch, written.python) == ("2.1.2", "3.12")
    assert [finding.code for finding in written.findings] == []
