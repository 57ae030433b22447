"""Make claims about the versions of Python, torch and CUDA, which several readers come across."""

import re
from collections.abc import Iterator

from envbuild.core.document import Text
from envbuild.core.errors import InputError, Location
from envbuild.init.claims import Claim, StatedVersion, reported
from envbuild.init.naming import cuda_in
from envbuild.init.observations import left_out, not_placed
from envbuild.solve.recipe import values

# conda's packages that stand for a version of CUDA.
CUDA_PACKAGES = ("cudatoolkit", "pytorch-cuda", "cuda", "cuda-version", "cuda-toolkit")


def version_claim(subject: str, written: Text) -> Claim:
    """Claim a version of "python", "torch" or "cuda", from text that may be no version at all."""
    try:
        if subject == "python":
            value = StatedVersion(values.specifier(written))
        elif subject == "cuda":
            value = StatedVersion(values.cuda(written))
        else:
            value = StatedVersion(values.torch(written), cuda_in(written))
    except InputError as error:
        return reported(not_placed(error.cause, written.where))
    return Claim(subject, value, written.where)


def cuda_claims(text: str, where: Location) -> Iterator[Claim]:
    """Claim the CUDA that a build string or an index's address names, if it names one."""
    if cuda := cuda_in(text):
        yield Claim("cuda", StatedVersion(cuda), where)


def cuda_package_claim(name: str, specifier: str, where: Location) -> Claim:
    """Take a package such as cudatoolkit=11.3 as a version of CUDA."""
    if exact := re.match(r"=*(\d+\.\d)", specifier):
        return Claim("cuda", StatedVersion(exact[1]), where)
    return reported(left_out(f"{name}: CUDA comes with torch", where))
