"""Turn a user's command into a shell script whose exit code says whether its programs worked."""

import re

from envbuild.core.secrets import quote_masks

# This is one line, so that the shell's messages keep the command's own line numbers.
_SETUP = (
    # Without this, `python train.py | tee log` ends as well as tee does.
    "(set -o pipefail) 2>/dev/null && set -o pipefail; "
    # yes always ends with a broken pipe.
    'yes() { command yes "$@" || true; }; '
    "disown() { :; }; "
    # A bare `wait` would end well whatever became of the jobs. 143 is that of a job after `kill`.
    "wait() { [ $# -gt 0 ] || set -- ${_jobs-} $(jobs -p) ${!:-}; _failed=0; "
    'for _job in $(printf "%s\\n" "$@" | sort -u); do command wait "$_job" || '
    "{ _code=$?; [ $_code = 143 ] || _failed=$_code; }; done; return $_failed; }; "
    # bash drops a finished job from its list, so each one is noted while it is the newest.
    """[ -z "${BASH_VERSION-}" ] || trap '_jobs="${_jobs-} ${!:-}"' DEBUG; """
)
# The last program is left in the background, as in `nohup python train.py & echo $! > pid`.
_ENDS_IN_BACKGROUND = re.compile(
    r"(?<![&>|\\])&(?:[\s;]*(?:echo|disown|sleep)\b[^&;|\n]*(?=[;\n]|\Z))*[\s;]*(?:#.*\s*)?\Z"
)


def script_for(command: str) -> str:
    """Return the script that rehearses a command.

    A helper that is started before the last program, such as TensorBoard, is not waited for.
    """
    script = _SETUP + quote_masks(command)
    return f"{script}\nwait" if _ENDS_IN_BACKGROUND.search(command) else script
