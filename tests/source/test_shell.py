"""The commands of shell scripts and Dockerfiles."""

import pytest

from envbuild.source.dockerfile import commands_of_dockerfile
from envbuild.source.shell import commands_of_script


def installs(script):
    commands = commands_of_script("install.sh", script)
    return [command.text[4:] for command in commands if command.text.startswith("pip ")]


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ('A=1\nexport B="$A.2"\npip x==$B "y==${A}" \'$A\'', ["x==1.2 \"y==1\" '$A'"]),
        ("pip x==${A:-3}", ["x==3"]),
        ("A=1\nA=$(uname)\npip $A", ["$A"]),
        ("A=a\nA+=b\npip $A", ["$A"]),
        ("A=1 make\npip $A", ["$A"]),
        ('ALL="a b"\nfor p in $ALL c; do pip $p; done', ["a", "b", "c"]),
        ("for p in *.whl; do pip $p; done", ["$p"]),
        ("A=1\nif test; then A=2; pip $A; else pip $A; fi\npip $A", ["2", "1", "$A"]),
        ("A=2\ncase $A in 1) pip a ;; 2|3) pip b ;; *) pip c ;; esac", ["b"]),
        ("cd x && pip numpy>=1.20 scipy", ["numpy>=1.20 scipy"]),
        ("yes | sudo pip a \\\n    b  # c", ["a  b"]),
        ("cat <<END\npip a\nEND\n# pip b\necho 'x; pip c'", []),
        ("A=1\n(A=2; pip $A)\necho | A=3\npip $A", ["2", "1"]),
        ("A=1\nf() { local A=2; B=$1; pip $A; }\ng() { pip g; }\nf 3\npip $A $B", ["2", "1 3"]),
        ('f() { pip f; }\ng() { pip g; }\nretry g\n"$@"', ["g", "f"]),
        ("f() { return; pip a; }\nf\n(exit)\nmake || exit\npip b\nexit 0\npip c", ["b"]),
        ('A=\nif [ -z "$A" ]; then exit 1; fi\npip a', ["a"]),
        ('if [ -z "${1:-}" ]; then exit; fi\npip a', ["a"]),
        ("A=1\nif [ $A = 0 ]; then pip a; elif [[ $A -ge 1 ]]; then pip b; else pip c; fi", ["b"]),
        ("A=${A:-1}\nif [ $A = 0 ]; then pip a; else pip b; fi", ["b", "a"]),
        ("A=n\nread A\nif [ $A = y ]; then pip a; fi", ["a"]),
        ("A=0\nwhile x; do case $1 in a) A=1; break;; esac; done\n[ $A = 1 ] && pip a", ["a"]),
        ("A=1\n[ $A = 0 ] && pip a || pip b\n[ -f x ] && A=2\npip $A", ["b", "$A"]),
        ("for p in a b c; do [ $p = b ] && continue; pip $p; done", ["a", "c"]),
        ("pip a\nif then (\npip b", ["a", "b"]),
    ],
)
def test_variables_loops_and_branches(script, expected):
    assert installs(script) == expected


def test_a_command_knows_its_line_and_its_branches():
    script = "if [ $A = hip ]; then\n  case $B in\n    1) a &&\\\n b ;;\n  esac\nelse\n  c\nfi"
    commands = commands_of_script("install.sh", script)
    assert [(command.text, command.where.line, command.conditions) for command in commands] == [
        ("a", 3, ("[ $A = hip ]", "1")),
        ("b", 3, ("[ $A = hip ]", "1")),
        ("c", 7, ()),
    ]


@pytest.mark.parametrize(
    "script",
    [
        " && ".join(["true"] * 3000),
        "if true; then\n" * 500 + "true\n" + "fi\n" * 500,
        "for a in 1 2 3 4 5 6 7 8 9; do\n" * 12 + "true\n" + "done\n" * 12,
        "A=xx\n" + "A=$A$A\n" * 100,
        "".join(f"f{n}() {{ f{n + 1}; f{n + 1}; f0; }}\n" for n in range(40)) + "f0",
    ],
    ids=["long", "deep", "loops", "doubling", "calls"],
)
def test_a_generated_script_ends_soon(script):
    assert installs(f"{script}\npip last") == ["last"]


def test_a_dockerfiles_variables_reach_each_run():
    text = "ARG A=1\nENV B 2\nRUN --mount=type=cache C=3; pip $A $B $C\nRUN pip $C"
    commands = commands_of_dockerfile("Dockerfile", text)
    assert [command.text for command in commands if "pip" in command.text] == [
        "pip 1 2 3",
        "pip $C",
    ]
