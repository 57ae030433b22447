"""Check that a recipe's libraries will find its assets."""

from collections.abc import Iterator, Mapping

from envbuild.knowledge.compat import transformers
from envbuild.knowledge.compat.versions import overlap
from envbuild.solve.plan.libraries import Problem
from envbuild.solve.recipe.dependencies import Dependency
from envbuild.solve.recipe.model import Recipe


def asset_problems(recipe: Recipe, dependencies: Mapping[str, Dependency]) -> Iterator[Problem]:
    asked = dependencies.get("transformers")
    has_models = any(asset.kind == "hf" for asset in recipe.assets or ())
    if asked and has_models and not overlap(asked.specifier, transformers.READS_HUB_CACHE):
        yield "transformers", "assets-not-found", "error", transformers.CAUSE, transformers.FIX
