"""Choose torch, CUDA and Python for the target, and bring the other packages in line with them."""

from dataclasses import replace

from envbuild.init.history import PaperDate
from envbuild.init.needs import Needs
from envbuild.init.versions.breaks import hold_back_breaking_releases
from envbuild.init.versions.pin_adjustment import adjust_pins
from envbuild.init.versions.torch_choice import ChosenTorch
from envbuild.port.api_breaks.project import BreakingUse


def fit_to_torch(
    needs: Needs, torch: ChosenTorch, uses: list[BreakingUse], date: PaperDate | None
) -> Needs:
    """Return the needs with versions that suit the chosen torch, and without torch and Python."""
    dependencies = dict(needs.dependencies)
    for name in ("python", "torch"):
        dependencies.pop(name, None)
    observations = (*needs.observations, *torch.observations)
    needs = replace(needs, dependencies=dependencies, observations=observations)
    needs = adjust_pins(needs, torch.choice, torch_moved=torch.has_moved)
    return hold_back_breaking_releases(needs, uses, torch.choice, date)
