"""Time `envbuild audit` beside the loop that answers the same questions with cuobjdump and ldd.

    python benchmarks/audit.py PREFIX CUOBJDUMP

`ldd -r` runs the loader on each library, so name only an environment that you trust.
"""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

# Two at a time, and with torch's libraries on the path, as they are after `import torch`.
PEER = r"""
export LD_LIBRARY_PATH=$(echo "$1"/lib/python3*/site-packages/torch/lib | tr ' ' :)
find "$1" -type f \( -name '*.so' -o -name '*.so.*' \) -print0 |
    xargs -0 -n 1 -P 2 sh -c '"$0" -lelf -lptx "$1"; ldd -r "$1"; true' "$2"
"""


def measure(command: list[str]) -> tuple[float, float]:
    """Seconds and peak megabytes of the second run, so that both sides find the files in memory."""
    for _ in range(2):
        started = time.monotonic()
        child = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
        assert child.stdout
        output = child.stdout.read()
        _, status, usage = os.wait4(child.pid, 0)
        child.returncode = os.waitstatus_to_exitcode(status)
        if child.returncode:
            sys.exit(f"{command[0]} failed:\n{output[-2000:].decode(errors='replace')}")
    return round(time.monotonic() - started, 2), round(usage.ru_maxrss * 1024 / 1e6)


def main() -> None:
    if len(sys.argv) != 3 or not os.access(sys.argv[2], os.X_OK):
        sys.exit(__doc__)
    prefix, cuobjdump = sys.argv[1:]
    size = sum(path.lstat().st_size for path in Path(prefix).rglob("*"))
    ours = [sys.executable, "-m", "envbuild", "audit", prefix, "--gpu", "RTX 3090"]
    seconds, megabytes = measure(ours)
    row = {
        "work": f"audit a {size / 1e9:.1f} GB environment",
        "peer": "cuobjdump and ldd -r on each library",
        "ours_seconds": seconds,
        "peer_seconds": measure(["sh", "-c", PEER, "sh", prefix, cuobjdump])[0],
        "ours_megabytes": megabytes,
    }
    print(json.dumps([row], indent=2))


if __name__ == "__main__":
    main()
