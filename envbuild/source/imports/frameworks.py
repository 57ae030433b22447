"""Find the scripts that are written for another framework, in a project that also has torch's."""

from __future__ import annotations

from collections.abc import Sequence

from .modules import ModuleFinder
from .walk import walk_alone

_OTHER_FRAMEWORKS = {
    "caffe": "Caffe",
    "chainer": "Chainer",
    "jax": "JAX",
    "jittor": "Jittor",
    "keras": "Keras",
    "mindspore": "MindSpore",
    "mxnet": "MXNet",
    "paddle": "Paddle",
    "tensorflow": "TensorFlow",
    "theano": "Theano",
}


def for_other_frameworks(finder: ModuleFinder, scripts: Sequence[str]) -> dict[str, str]:
    """Return the scripts that import another framework and never torch, each with its name.

    If no script uses torch, there is no other half to prefer, and none is returned.
    """
    frameworks = {}
    for script in scripts:
        for statement in finder.source(script).statements:
            framework = _OTHER_FRAMEWORKS.get(statement.module.partition(".")[0])
            if framework and statement.when.optional is None and not _uses_torch(finder, script):
                frameworks[script] = framework
                break
    others = [script for script in scripts if script not in frameworks]
    if frameworks and any(_uses_torch(finder, script) for script in others):
        return frameworks
    return {}


def _uses_torch(finder: ModuleFinder, script: str) -> bool:
    return any(entry.top == "torch" for entry in walk_alone(finder, script, "", ()).imports)
