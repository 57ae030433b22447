"""Whole families of errors, and the doctor's guesses."""

import ctypes
import errno
import os
import re
import socket
from pathlib import Path

import pytest
import yaml

from envbuild.core.errors import InputError
from envbuild.store.place import cache_root
from envbuild.verify import doctor
from envbuild.verify.doctor.logs import explain
from tests.support.common import envbuild, envbuild_json


def family(name):
    path = Path(doctor.__file__).with_name("families") / f"{name}.yaml"
    return yaml.safe_load(path.read_text())["errors"]


def codes(text):
    return [finding.code for finding in explain(text)]


def test_each_errno_is_the_systems_own_and_has_an_answer():
    gai_strerror = ctypes.CDLL(None).gai_strerror
    gai_strerror.restype = ctypes.c_char_p
    for error in family("errno"):
        number = getattr(errno, error["name"], None) or getattr(socket, error["name"])
        text = os.strerror(number) if number > 0 else gai_strerror(number).decode()
        assert (error["number"], error["text"]) == (number, text)
        assert len(explain(f"OSError: {OSError(number, text, '/a/b')}")) == 1, error


def test_cudas_numbers_are_those_of_a_real_header():
    headers = sorted(cache_root().glob("toolchains/*/root/cuda/include/driver_types.h"))
    if not headers:
        pytest.skip("the cache holds no CUDA toolchain")
    real = dict(re.findall(r"(cudaError\w+)\s*=\s*(\d+)", headers[0].read_text()))
    ours = {error["name"]: str(error["number"]) for error in family("cuda")}
    shared = real.keys() & ours.keys()
    assert len(shared) > 100 and all(real[name] == ours[name] for name in shared)


def test_a_cuda_error_has_one_answer_by_number_name_or_text():
    for error in family("cuda"):
        [by_number] = explain(f"RuntimeError: CUDA error {error['number']}")
        assert error["name"] in by_number.cause
        assert codes(f"RuntimeError: {error['name']}") == [by_number.code], error
        if "text" in error:
            assert codes(f"RuntimeError: CUDA error: {error['text']}") == [by_number.code], error


@pytest.mark.parametrize(
    "log",
    [
        "CUDA error 0",
        "CUDA error 2000",
        "CUDA error: 2.5 s after the start",
        "cudaError_t status = cudaGetLastError();",
        "OSError: [Errno 8] nodename nor servname provided, or not known",  # macOS's own 8
    ],
)
def test_what_only_looks_like_one_of_them(log):
    assert explain(log) == []


def test_a_guess_is_marked_and_gives_way_to_what_is_sure():
    guess = "FileNotFoundError: [Errno 2] No such file or directory: 'a.txt'\n"
    assert envbuild_json("doctor", "-", input=guess)["perhaps"] == ["file-missing"]
    shown = envbuild("doctor", "-", input=guess).stdout
    assert "Perhaps " in shown and guess in shown

    sure = "ModuleNotFoundError: No module named 'cv2'\n"
    assert codes(guess + sure) == ["missing-module", "file-missing"]
    assert codes(guess + "CUDA error: 2") == ["gpu-out-of-memory"]


def test_a_users_row_can_name_errors(tmp_path, monkeypatch):
    own = tmp_path / "own.yaml"
    monkeypatch.setenv("ENVBUILD_SIGNATURES", str(own))
    start = "format: 1\nsignatures:\n- {code: ours, fix: Wait., "
    own.write_text(start + "errors: ESTALE, cause: 'It is {error}.', perhaps: it is Monday.}")
    [finding] = explain("OSError: [Errno 116] Stale file handle")
    assert (finding.code, finding.cause) == ("ours", "It is ESTALE. Perhaps it is Monday.")

    for wrong in ("errors: ESTAIL, cause: a}", "errors: EIO, cause: '{path}'}", "cause: a}"):
        own.write_text(start + wrong)
        with pytest.raises(InputError) as raised:
            explain("")
        assert raised.value.where.line == 3
