import gzip
import json
import re
import textwrap
import tracemalloc
from pathlib import Path

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from envbuild.cli.app import app
from envbuild.core.errors import InputError
from envbuild.core.files import CHUNK
from envbuild.verify.doctor.logs import diagnose, explain, first_error
from envbuild.verify.doctor.signatures import load_signatures
from tests.support.common import envbuild, envbuild_json, write_files

CASES = yaml.safe_load(Path(__file__).with_name("cases.yaml").read_text(encoding="utf-8"))
SYMBOL = "ImportError: ops.so: undefined symbol: _ZN3c104cuda9SetDeviceEi\n"
PREFIXES = [
    "#12 34.56 ",
    "2.081 ",
    "[rank1]: ",
    "3: ",
    "2025-03-01T10:20:30.1234567Z ",
    "[2025-03-01 10:20:30,123] [INFO] ",
    "(Trainer pid=41, ip=192.0.2.7) ",
    "trainer-1  | ",
    "Mar  1 10:20:30 node7 train[99]: ",
    "> ",
    "E   ",
    "│ ",
]


def codes(text):
    return [finding.code for finding in explain(text)]


def each_line(change, text):
    return "\n".join(map(change, text.splitlines()))


def wrapped(text, width):
    return each_line(lambda line: textwrap.fill(line, width), text)


def disguises(log):
    yield log.replace("\n", "\r\n")
    yield log.replace("\n", " ")
    yield each_line(
        lambda line: json.dumps({"log": line}, ensure_ascii=False), log.replace("\n", " ")
    )
    yield re.sub(r"\S+", lambda word: f"\x1b[01;31m\x1b[K{word[0]}\x1b[m\x1b[K", log)
    yield re.sub(r"\S+", lambda word: f"^[[1m{word[0]}^[[0m", log)
    for width in (50, 61, 80):
        yield each_line(lambda line, width=width: re.sub(f"(.{{{width}}})", "\\1\n", line), log)
    for prefix in PREFIXES:
        yield each_line(prefix.__add__, wrapped(f"starting\n{log}\ndone", 60))


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["code"])
def test_the_root_cause_alone_is_named_however_the_log_arrives(case):
    [finding] = explain(case["log"])
    assert finding.code == case["code"]
    assert case.get("names", "") in finding.cause
    assert case.get("advises", "") in finding.fix
    for log in disguises(case["log"]):
        assert codes(log) == [case["code"]], log


def test_every_shipped_code_has_a_case():
    assert {row.code for row in load_signatures()} == {case["code"] for case in CASES}


def test_fixes_name_real_commands_and_options():
    from typer.main import get_command

    commands = get_command(app).commands
    for row in load_signatures():
        for name, rest in re.findall(r"`envbuild (\w+)([^`]*)`", row.fix):
            options = {option for parameter in commands[name].params for option in parameter.opts}
            assert set(re.findall(r"--[\w-]+", rest)) <= options, row.fix


@pytest.mark.parametrize(
    "log",
    [
        "KeyError: 'points'",
        "Segmentation fault (core dumped)",
        "ninja: build stopped: subcommand failed.",
        "Triton is not available. Error caught was: No module named 'triton'",
        "-- Could NOT find OpenMP_C (missing: OpenMP_C_FLAGS)",
        "ops.cpp:3:1: error: 'points' was not declared in this scope",
        "g++: fatal error: ops.o: No such file or directory",
        "TypeError: forward() got an unexpected keyword argument 'verbose'",
        "AttributeError: 'Config' object has no attribute 'float'",
        "No CUDA runtime is found, using CUDA_HOME='/usr/local/cuda'",
        "UserWarning: The detected CUDA version (11.8) has a minor version mismatch",
        "Attempted to use ninja as the BuildExtension backend but we could not find ninja.",
        "In file included from /cuda/include/cusparse.h:59,\n/cuda/include/cuda.h: In function f:",
        'File "/home/a/.local/lib/python3/site-packages/a.py", line 1\n' * 2,
    ],
)
def test_it_does_not_guess(log):
    assert explain(log) == []


def test_independent_causes_come_in_the_logs_order_and_once():
    full = "OSError: [Errno 28] No space left on device\n"
    assert codes(SYMBOL * 3 + full) == ["torch-version-abi", "disk-full"]
    assert codes(full + SYMBOL) == ["disk-full", "torch-version-abi"]


@pytest.mark.parametrize(
    "symbol",
    [
        "_ZSt28__throw_bad_array_new_lengthv",
        "_ZNSt15__exception_ptr13exception_ptr9_M_addrefEv",
        "_ZNSt7__cxx1119basic_ostringstreamIcSt11char_traitsIcESaIcEEC1Ev, version GLIBCXX_3.4.26",
        "_ZNKSt10filesystem7__cxx114path11parent_pathEv@GLIBCXX_3.4.26",
        "_ZTVNSt7__cxx1115basic_stringbufIcSt11char_traitsIcESaIcEEE",
        "_ZTINSt6thread6_StateE",
        "_ZNSo9_M_insertIlEERSoT_",
        "_ZSt16__ostream_insertIcSt11char_traitsIcEERSt13basic_ostreamIT_T0_ES6_PKS3_l",
        "_ZN9__gnu_cxx27__verbose_terminate_handlerEv",
        "_ZTVN10__cxxabiv117__class_type_infoE",
        "__cxa_call_terminate",
        "__gxx_personality_v0",
        "_ZdlPvm",
    ],
)
def test_a_symbol_of_the_cpp_library_names_libstdcxx(symbol):
    [finding] = explain(f"ImportError: ops.so: undefined symbol: {symbol}")
    assert (finding.code, "libstdc++" in finding.cause) == ("libstdcxx-too-old", True)


@pytest.mark.parametrize(
    ("symbol", "code"),
    [
        ("_Z6gatherSt6vectorIiSaIiEE", "undefined-symbol"),
        ("_Z6gatherIfESt6vectorIT_SaIS1_EEi", "undefined-symbol"),
        ("_ZNSt6vectorIN2at6TensorESaIS1_EED1Ev", "torch-version-abi"),
        ("__cxa_thread_atexit_impl", "undefined-symbol"),
    ],
)
def test_a_symbol_that_only_uses_the_cpp_librarys_types_does_not(symbol, code):
    assert codes(f"ImportError: ops.so: undefined symbol: {symbol}") == [code]


def test_a_wrapped_symbol_is_joined_and_the_next_line_is_not():
    [finding] = explain(SYMBOL.replace("4cuda", "4cu\nda") + "done\n")
    assert "needs c10::cuda::SetDevice(int)," in finding.cause


@pytest.mark.parametrize(
    "setting", ["password=hush", "api_key=hush", "['--api-key','hush']", "WANDB_API_KEY=hush"]
)
def test_a_secret_setting_in_a_log_is_masked(tmp_path, setting):
    write_files(tmp_path, {"a.log": f"RuntimeError: login failed {setting}\n"})
    shown = envbuild("doctor", tmp_path / "a.log", "--json", expect=1).stdout
    assert setting.replace("hush", "***") in shown and "hush" not in shown


def test_secrets_in_a_log_are_not_repeated():
    log = "ERROR: HTTP error 404 while getting https://ada:hunter2@example.com/a.whl"
    assert "hunter2" not in explain(log)[0].cause + first_error(log)


@given(st.lists(st.text() | st.sampled_from([*SYMBOL.split(), "\n", ".h:", "error:", "\ud800"])))
def test_any_text_gets_an_answer(parts):
    text = " ".join(parts)
    assert all(finding.cause for finding in explain(text))
    assert len(first_error(text)) < 4000


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "gbk"])
def test_encodings(tmp_path, encoding):
    (tmp_path / "log").write_bytes(f"开始\r\n{SYMBOL}".encode(encoding))
    [finding] = diagnose(str(tmp_path / "log")).findings
    assert (finding.code, finding.line) == ("torch-version-abi", 2)


@pytest.mark.heavy
def test_a_huge_log_is_read_in_little_memory_and_across_its_blocks(tmp_path):
    filler = "step 1234567 loss 0.123456 ....\n"
    count = 6 * CHUNK // len(filler) - 1
    (tmp_path / "log").write_text(filler * count + SYMBOL + filler * 3 * count)
    tracemalloc.start()
    diagnosis = diagnose(str(tmp_path / "log"))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert [finding.line for finding in diagnosis.findings] == [count + 1]
    assert diagnosis.first_error.endswith("c10::cuda::SetDevice(int)")
    assert peak < 20 * CHUNK


def test_the_first_error_is_the_compilers_not_pips():
    log = """\
  error: subprocess-exited-with-error
      [1/2] c++ -Werror=format -c error.cpp
      ops.h:3:1: warning: unused: error: 'x' [-Wunused]
      FAILED: ops.o
      ops.cpp:9:5: error: expected ';' before 'return'
          9 |     return x
            |     ^~~~~~
      ops.cpp:12:1: error: expected declaration
      RuntimeError: Error compiling objects for extension
"""
    wanted = (
        "ops.cpp:9:5: error: expected ';' before 'return'\n    9 |     return x\n      |     ^~~~~~"
    )
    assert first_error(log) == wanted
    assert first_error(each_line("#7 1.50 ".__add__, log)) == wanted


@pytest.mark.parametrize(
    "error",
    [
        'k.cu(12): error: identifier "n" is undefined',
        "k.cpp:1:10: 致命错误：a.h：没有那个文件或目录",  # noqa: RUF001
        "k.cpp:1:10: schwerwiegender Fehler: a.h: Datei nicht gefunden",
        "nvcc fatal   : Unknown option '-x'",
        "/usr/bin/ld: cannot find -lcublas",
        'File "setup.py", line 3, in <module>\n  raise OSError("no")\nOSError: no',
        "RuntimeError:\nThe reason is on the next line.",
    ],
)
def test_first_errors_of_each_tool(error):
    after = "error: command 'cc' failed with exit code 1"
    assert first_error(f"running build\n{error}\n{after}\n") == error


@pytest.mark.parametrize(
    "error",
    ["NameError: name 'grid' is not defined", "TypeError: 'NoneType' object is not callable"],
)
def test_a_follow_on_error_comes_after_the_complaint_that_led_to_it(error):
    complaints = "W: the voxel library could not be loaded\nW: failed to start\n"
    log = f"old run: cache not found\nepoch 1\n{complaints}epoch 2\n{error}\n"
    assert first_error(log) == f"W: the voxel library could not be loaded\n...\n{error}"
    assert first_error(f"epoch 1\n{error}") == error
    assert first_error(f"{complaints}KeyError: 1") == "KeyError: 1"


def test_a_general_cause_gives_way_to_a_specific_one():
    missing = "ModuleNotFoundError: No module named 'fast_ops'\n"
    assert codes(missing) == ["missing-module"]
    assert codes(missing + SYMBOL) == ["torch-version-abi"]


@pytest.mark.heavy
def test_an_entry_of_the_users_catalog_brings_its_signatures(tmp_path):
    row = "{code: old-scans, says: module lab has no attribute scans, cause: Gone., fix: Use 1.0.}"
    files = {"lab/package.yaml": "format: 1\nmodules: [lab]"}
    write_files(tmp_path, files | {"lab/signatures.yaml": f"format: 1\nsignatures: [{row}]"})
    log = "AttributeError: module 'lab' has no attribute 'scans'"
    assert codes(log) == ["other-version"]
    shown = envbuild("doctor", "-", input=log, env={"ENVBUILD_CATALOG": str(tmp_path)}).stdout
    assert "[old-scans]" in shown


def test_without_a_real_error_the_complaint_or_the_end_is_shown():
    complaint = "error: command 'cc' failed with exit code 1"
    assert first_error(f"a\n{complaint}\nb\n") == complaint
    assert first_error("\n".join("abcdefg") + "\n\n") == "c\nd\ne\nf\ng"


def test_the_command_reads_standard_input():
    shown = envbuild("doctor", "-", input=SYMBOL).stdout
    assert shown.startswith("<stdin>:1: error: The extension needs c10::cuda::SetDevice(int)")
    assert "\n  fix: " in shown


def test_a_closed_standard_input_is_bad_input(monkeypatch):
    monkeypatch.setattr("sys.stdin", None)  # as Python leaves it after `<&-`
    with pytest.raises(InputError, match="standard input is closed"):
        diagnose("-")


@pytest.mark.heavy
def test_the_command_says_when_it_does_not_know():
    assert "not known" in envbuild("doctor", "-", input="KeyError: 1", expect=1).stdout
    result = envbuild_json("doctor", "-", input="a\nKeyError: 1", expect=1)
    assert result == {"findings": [], "perhaps": [], "first_error": "KeyError: 1"}


@pytest.mark.parametrize(
    ("content", "cause"),
    [(None, "cannot read"), (b" \n", "empty"), (gzip.compress(b"error", mtime=0), "compressed")],
)
def test_what_is_no_log_is_refused(tmp_path, content, cause):
    if content:
        (tmp_path / "log").write_bytes(content)
    with pytest.raises(InputError, match=cause):
        diagnose(str(tmp_path / "log"))


def own_rows(tmp_path, monkeypatch, rows):
    (tmp_path / "own.yaml").write_text(f"format: 1\nsignatures:\n{textwrap.dedent(rows)}")
    monkeypatch.setenv("ENVBUILD_SIGNATURES", str(tmp_path / "own.yaml"))


@pytest.mark.parametrize(
    ("row", "fix"),
    [("say: a", "Did you mean `says`?"), ("says: a, bad: 1", "code, says, errors, where")],
)
def test_a_misspelt_key_gets_the_advice_of_any_table(tmp_path, monkeypatch, row, fix):
    own_rows(tmp_path, monkeypatch, f"- {{code: mine, cause: b, fix: c, {row}}}")
    with pytest.raises(InputError) as raised:
        explain("")
    assert fix in raised.value.fix


def test_a_users_row_wins(tmp_path, monkeypatch):
    rows = """\
    - code: scratch-quota
      says: "Disk quota exceeded: {path}"
      where: {path: /scratch/.*}
      cause: The quota on {path} is used up.
      fix: Ask for more.
    """
    own_rows(tmp_path, monkeypatch, rows)
    [finding] = explain("OSError: Disk quota exceeded: '/scratch/a'")
    assert finding.cause == "The quota on /scratch/a is used up."
    assert codes("OSError: Disk quota exceeded: '/home/a'") == ["disk-full"]


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("says: a, cause: '{b}', fix: c", "{b} is used"),
        ("says: '{a}', cause: b, fix: c", "fixed text"),
        ("says: '... a', cause: b, fix: c", "fixed text"),
        ("says: 'a {b}', where: {b: '('}, cause: b, fix: c", "regular expression"),
        ("says: a, where: {b: c}, cause: b, fix: c", "no phrase"),
        ("say: a, cause: b, fix: c", "say:"),
        ("says: a, cause: b", "fix:"),
        ("says: a, lookup: b, cause: b, fix: c", "must be one of"),
        ("says: 'a {b}', lookup: library, cause: b, fix: c", "needs {header}"),
    ],
)
def test_a_bad_row_is_named_by_its_line(tmp_path, monkeypatch, row, cause):
    own_rows(tmp_path, monkeypatch, f"- {{code: mine, {row}}}")
    with pytest.raises(InputError, match=re.escape(cause)) as raised:
        explain("")
    assert raised.value.where.line == 3
