"""Work out a shell's simple tests, such as `[ 1 = 0 ]`, once their variables are filled in."""

import operator
import re

_OF_NUMBERS = {
    "-eq": operator.eq,
    "-ne": operator.ne,
    "-lt": operator.lt,
    "-le": operator.le,
    "-gt": operator.gt,
    "-ge": operator.ge,
}


def outcome_of(words: list[str]) -> bool | None:
    """Return whether a command succeeds, or None if it is no test that its words alone decide."""
    match words:
        case ["true"]:
            return True
        case ["false"]:
            return False
        case ["!", command, *rest] if command != "!":
            return _negated(outcome_of([command, *rest]))
        case ["[", *test, "]"] | ["[[", *test, "]]"] | ["test", *test]:
            return _negated(_holds(test[1:])) if test[:1] == ["!"] else _holds(test)
    return None


def _negated(outcome: bool | None) -> bool | None:
    return None if outcome is None else not outcome


def _holds(test: list[str]) -> bool | None:
    match test:
        case ["-n" | "-z" as option, text]:
            return bool(text) == (option == "-n")
        # With one of these marks, the right side may be a pattern.
        case [left, "=" | "==" | "!=" as sign, right] if not re.search(r"[*?\[]", right):
            return (left == right) == (sign != "!=")
        case [left, sign, right] if sign in _OF_NUMBERS:
            if re.fullmatch(r"\d{1,18} \d{1,18}", f"{left} {right}"):
                return bool(_OF_NUMBERS[sign](int(left), int(right)))
    return None
