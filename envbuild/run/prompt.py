"""Put the environment's name into the prompt of the shell that `run` opens."""

import shlex

# bash's own files set PS1 anew, so the name is added just before each prompt is shown.
_ADD_NAME = 'case $PS1 in *{label}*) ;; *) PS1={label}"$PS1" ;; esac'


def prompt_variables(name: str) -> dict[str, str]:
    """Return the variables that make bash show `(name)` before its usual prompt."""
    return {"PROMPT_COMMAND": _ADD_NAME.format(label=shlex.quote(f"({name}) "))}
