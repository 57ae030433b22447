"""Report the empty submodules, and stop where a main script cannot run without one."""

import posixpath
from collections.abc import Sequence

from envbuild.core.errors import EnvbuildError
from envbuild.init.claims import Claim, ImportedModule, UnfetchedSubmodule, Wanted
from envbuild.init.merge.working_set import WorkingSet
from envbuild.init.naming import project_name, provider_among
from envbuild.init.observations import not_placed
from envbuild.init.subprojects import FETCH_SUBMODULES
from envbuild.init.usage import Need


def check_submodules(main: WorkingSet, claims: Sequence[Claim]) -> None:
    """Judge each empty submodule that is not taken from git, once the imports have packages."""
    taken = set()
    unplaced: dict[str, Claim] = {}
    for claim in claims:
        value = claim.value
        if isinstance(value, Wanted) and value.dependency.origin:
            taken.add(value.dependency.origin.rev)
        elif isinstance(value, ImportedModule) and value.use.need == Need.ALWAYS:
            is_placed = provider_among(claim.subject, [*main.dependencies, *main.conda])
            if not is_placed and claim.subject != "torch":
                unplaced[project_name(claim.subject)] = claim

    for claim in claims:
        value = claim.value
        if not isinstance(value, UnfetchedSubmodule) or (value.commit and value.commit in taken):
            continue
        cause = f"the submodule {claim.subject} is empty"
        needing = unplaced.get(project_name(posixpath.basename(claim.subject)))
        if needing:
            cause += f", and {needing.location} imports {needing.subject} from it"
            fix = "Run `git submodule update --init --recursive`, and then this command again."
            raise EnvbuildError(cause, fix, claim.location)
        main.report(not_placed(cause, claim.location, FETCH_SUBMODULES))
