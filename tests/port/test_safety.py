"""A build script that ran before the port runs after it. Each is really run."""

import json
import subprocess
import sys
from textwrap import dedent

import pytest

from envbuild.port import plan_port, port_in_place

HEAD = """\
import os, subprocess, torch
from torch.utils.cpp_extension import CppExtension, CUDAExtension
"""
# A CUDA build of torch, with a toolkit and no GPU. Its builders print what they are given.
SITE = {
    "torch/__init__.py": """\
        from types import SimpleNamespace as Names
        def no_gpu(*_):
            raise RuntimeError("no GPU")
        cuda = Names(is_available=lambda: False, get_device_capability=no_gpu)
        version = Names(cuda="12.1")
        def ones(size):
            return Names(cuda=no_gpu)
        """,
    "torch/utils/cpp_extension.py": """\
        import json
        CUDA_HOME = "/cuda"
        def CUDAExtension(*_, **options):
            print(json.dumps(options))
        CppExtension = CUDAExtension
        """,
    "setuptools.py": "def Extension(*_, **options):\n    print(options)",
}
ARCH_LIST = 'os.environ["TORCH_CUDA_ARCH_LIST"]'


@pytest.fixture
def project(tmp_path):
    class Project:
        folder = tmp_path / "project"

        def write(self, script, others=None):
            files = {"setup.py": HEAD + dedent(script), **(others or {})}
            files |= {f"../site/{name}": text for name, text in SITE.items()}
            for name, text in files.items():
                (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
                (self.folder / name).write_text(dedent(text))

        def port(self):
            findings = port_in_place(self.folder, "2.3.1")
            assert plan_port(self.folder, "2.3.1").diff() == b""
            return {finding.code for finding in findings}

        def run(self, **variables):
            env = {"PYTHONPATH": str(tmp_path / "site"), "PATH": "/usr/bin:/bin", **variables}
            command = [sys.executable, "-SB", "setup.py"]
            result = subprocess.run(
                command, cwd=self.folder, env=env, capture_output=True, text=True
            )
            assert result.returncode == 0, result.stderr
            return result.stdout

    return Project()


@pytest.mark.parametrize(
    "reading",
    [
        f"print({ARCH_LIST})",
        "print(os.getenv('TORCH_CUDA_ARCH_LIST'))",
        "import helper",
        "os.system('echo $TORCH_CUDA_ARCH_LIST')",
        "subprocess.check_call(['sh', 'build.sh'])",
    ],
)
def test_a_variable_that_is_read_later_becomes_a_default(project, reading):
    others = {"build.sh": "echo $TORCH_CUDA_ARCH_LIST"}
    if "helper" in reading:
        others["helper.py"] = f"import os\nprint({ARCH_LIST})"
    project.write(f'{ARCH_LIST} = "7.0"\n{reading}', others)
    assert project.port() == set()
    assert project.run() == "7.0\n"
    assert project.run(TORCH_CUDA_ARCH_LIST="9.0") == "9.0\n"


def test_each_branch_may_have_its_own_default(project):
    project.write(
        """
        if os.name == "nt":
            os.environ["CC"] = "cl"
        else:
            os.environ["CC"] = "gcc"
        print(os.environ["CC"])
        """
    )
    assert project.port() == set()
    assert (project.run(), project.run(CC="mine")) == ("gcc\n", "mine\n")


STD, GENCODE = '"-std=c++14"', '"-gencode=arch=compute_70,code=sm_70"'
LEFT_ALONE = {
    "port-variable": [
        'os.environ["CC"] = "gcc"\nif os.name:\n    os.environ["CC"] = "clang"\n'
        'print(os.getenv("CC"))',
        f'{ARCH_LIST} = "7.0"\n{ARCH_LIST} += ";8.0"\nprint({ARCH_LIST})',
        f'{ARCH_LIST} = "7.0 7.5"\nprint([float(each) for each in {ARCH_LIST}.split()])',
        f'{ARCH_LIST} = "7.0"\nwanted = {ARCH_LIST}\nprint(float(wanted))',
    ],
    "port-flag": [
        f'std, opt = {STD}, "-O3"\nprint(std, opt)',
        f'flags = [{STD}, "-O3"]\nstd, opt = flags\nprint(std, opt)',
        'std, opt = "-std=c++14 -O3".split()\nprint(std, opt)',
        f'def flags():\n    return {STD}, "-O3"\nstd, opt = flags()\nprint(std, opt)',
        f'flags = [{STD}, "-O3"]\nprint(flags[1])',
        f'flags = {{"cxx": [{STD}, "-O3"]}}\nflags["cxx"].remove({STD})\nprint(flags)',
        f'print("%s %s" % ({STD}, "-O3"))',
        f'print("{{}} {{}}".format(*[{STD}, "-O3"]))',
        f'for name, flag in [("gcc", {STD})]:\n    print(name, flag)',
        f'print(dict([("gcc", {STD})]))',
        f"flags = [{STD}]\nprint({STD} in flags)",
        f'subprocess.check_call(["echo", "nvcc", {STD}, "a.cu"])',
        f'flags = []\nflags.append({STD})\nos.system("echo nvcc " + " ".join(flags))',
        f'def nvcc(flags):\n    subprocess.run(["echo", *flags])\nnvcc([{STD}])',
        f"flags = [{STD}]\nCUDAExtension(extra_compile_args=flags)\n"
        'subprocess.run(["echo"] + flags)',
        f'os.environ["CXXFLAGS"] = " ".join([{STD}])\nos.system("echo $CXXFLAGS")',
        f"from setuptools import Extension\nExtension(extra_compile_args=[{STD}])",
        'CppExtension(include_dirs=["/usr/local/cuda/include"])',
    ],
    "port-architectures": [
        f'subprocess.check_call(["echo", "nvcc", {GENCODE}, "a.cu"])',
        f'CUDAExtension(extra_compile_args=[{GENCODE}, "-gencode=arch=compute_90a,code=sm_90a"])',
        f'flags = [{GENCODE}]\nflags.append(f"-arch=sm_{{80}}")\n'
        "CUDAExtension(extra_compile_args=flags)",
    ],
    "port-asks-gpu": [
        "gpu = torch.cuda.is_available()\nprint(torch.cuda.get_device_capability() if gpu else 0)",
        "print(torch.cuda.is_available() and torch.cuda.get_device_capability())",
        "def sm():\n    if not torch.cuda.is_available():\n        return 0\n"
        "    return torch.cuda.get_device_capability()\nprint(sm())",
        "if torch.cuda.is_available():\n    torch.ones(1).cuda()",
    ],
}


@pytest.mark.parametrize(
    ("code", "script"), [(code, script) for code in LEFT_ALONE for script in LEFT_ALONE[code]]
)
def test_what_the_script_depends_on_is_left_and_reported(project, code, script):
    project.write(script)
    before = project.run(TORCH_CUDA_ARCH_LIST="8.6;9.0+PTX")
    assert code in project.port()
    assert project.run(TORCH_CUDA_ARCH_LIST="8.6;9.0+PTX") == before


FLAGS = f'["-O3", {STD}, {GENCODE}]'


@pytest.mark.parametrize(
    "script",
    [
        f"kind = CUDAExtension if os.name else CppExtension\nkind(extra_compile_args={FLAGS})",
        f'flags = {{"nvcc": []}}\nflags["nvcc"] += {FLAGS}\n'
        'CUDAExtension(extra_compile_args=flags["nvcc"])',
        f"flags = {FLAGS}\nargs = {{'nvcc': [] + flags}}\nargs['nvcc'].extend([])\n"
        "CUDAExtension(extra_compile_args=args['nvcc'])",
        f"options = dict(extra_compile_args={FLAGS})\nCUDAExtension(**options)",
    ],
)
def test_flags_in_plain_lists_are_removed(project, script):
    project.write(script)
    assert project.port() == set()
    assert json.loads(project.run()) == {"extra_compile_args": ["-O3"]}


@pytest.mark.parametrize(
    "script",
    [
        f"def both():\n    return [], {FLAGS}\ncxx, nvcc = both()\n"
        "CUDAExtension(extra_compile_args=cxx + nvcc)",
        f"def make(name, flags):\n    CUDAExtension(name, extra_compile_args=flags)\n"
        f"make(1, {FLAGS})",
        f"flags = {FLAGS}\nfor flag in reversed(flags):\n    if flag[:6] == '-ccbin':\n"
        "        raise ValueError(f'{flag} is set')\nCUDAExtension(extra_compile_args=flags)",
        f"flags = os.getenv('FLAGS', '')\nflags = flags.split()\nflags += {FLAGS}\n"
        "CUDAExtension(extra_compile_args=flags)",
        f"flags = []\nfor flag in list({FLAGS}):\n    flags.append(flag)\n"
        "CUDAExtension(extra_compile_args=[each for each in flags if each.startswith('-')])",
        f'subprocess.run(["true"])\nflags = {FLAGS}\nprint(f"using {{flags}}", file=sys.stderr)\n'
        "CUDAExtension(extra_compile_args=flags.copy())",
    ],
)
def test_flags_that_travel_further_are_reported(project, script):
    project.write(f"import sys\n{script}")
    before = project.run()
    assert project.port() == {"port-flag", "port-architectures"}
    assert project.run() == before


def test_a_question_that_the_architectures_spare_does_not_keep_cuda_out(project):
    project.write(
        """
        if "TORCH_CUDA_ARCH_LIST" not in os.environ:
            torch.cuda.get_device_capability()
        print(torch.cuda.is_available())
        """
    )
    assert project.port() == {"port-asks-gpu"}
    assert project.run(TORCH_CUDA_ARCH_LIST="9.0") == "True\n"


def test_a_version_that_the_package_works_out_is_not_copied(project):
    package = """\
    from torch.utils import cpp_extension
    __version__ = "0.2"
    __version__ += "+cuda"
    def build():
        cpp_extension.load("a", [])
    """
    project.write("from ops import __version__\nprint(__version__)", {"ops/__init__.py": package})
    assert project.port() == {"port-imports-package"}
    assert project.run() == "0.2+cuda\n"
