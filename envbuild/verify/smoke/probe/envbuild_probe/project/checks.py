"""Make one check for each main script of a checkout. What is optional only gives warnings."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Iterable, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING

from ..isolate import run_in_processes
from ..model import CPU, FAILED, PASSED, PROJECT_PREFIX, SKIPPED, Outcome, ProbeCheck
from .importer import Importer, ImportSettings, ScriptResult, extra_roots
from .names import MissingName
from .problems import LACKS_GPU, MEND_IT, ImportProblem, Stopped, leaves_gap, summary

# An image or a bundle has envbuild's `source.imports` as the probe's own subpackage.
if TYPE_CHECKING:
    from envbuild.source.imports.graph import EntryScript, ImportGraph, import_graph
else:
    from ..imports.graph import import_graph

# One process imports many modules, and each has the whole timeout. All together have this many.
TIMEOUTS_PER_PROCESS = 20


def _nothing_to_import(device: str) -> Outcome:
    return Outcome(SKIPPED, "the checkout has no Python to import")


class ProjectChecks:
    """These are the checks of a checkout. They share processes, so `run` runs them together."""

    def __init__(self, root: str, gpu_modules: Sequence[str], main: Sequence[str] = ()) -> None:
        self._root = root
        self._gpu_modules = gpu_modules
        # Another checkout than the recipe's own may lack the scripts that the recipe names.
        present = [file for file in main if os.path.isfile(os.path.join(root, file))]
        self._graph = import_graph(root, present)
        self._main_scripts = {
            ProbeCheck(PROJECT_PREFIX + script.file, CPU, _nothing_to_import): script
            for script in self._graph.scripts
            if script.is_main
        }
        self.checks = list(self._main_scripts) or [ProbeCheck("project", CPU, _nothing_to_import)]

    def run(
        self, chosen: Sequence[ProbeCheck], scratch: Path, timeout: int, at_once: int, has_gpu: bool
    ) -> dict[ProbeCheck, Outcome]:
        """Run the chosen checks. If all are chosen, also try the scripts that are optional."""
        if not chosen or not self._main_scripts:
            return {check: _nothing_to_import(CPU) for check in chosen}
        scripts = [self._main_scripts[check] for check in chosen]
        if len(chosen) == len(self.checks):
            scripts += [script for script in self._graph.scripts if not script.is_main]

        never_import = _scripts_never_to_import(self._graph)
        settings = ImportSettings(self._root, never_import, has_gpu, self._gpu_modules, timeout)
        runner = _ImportRunner(self._graph, settings, scratch, at_once)
        results = runner.try_scripts(scripts)
        needing_gpu = [script for script in scripts if _lacks_gpu(results[script.file])]
        if needing_gpu:
            faking = replace(settings, fakes_gpu=True)
            faked = _ImportRunner(self._graph, faking, scratch, at_once).try_scripts(needing_gpu)
            for file, result in faked.items():
                results[file] = _with_fake_gpu(results[file], result)

        file_counts = self._graph.count_required_files()
        outcomes = {}
        for check, script in zip(chosen, scripts):
            outcomes[check] = _outcome(script, results[script.file], file_counts[script.file])
            outcomes[check].seconds = runner.seconds.get(script.file, 0.0)
        optional = _optional_problems(scripts, results)
        if optional:
            outcomes[chosen[0]].data["optional"] = [asdict(problem) for problem in optional]
        names = _missing_names(scripts, results)
        if names:
            outcomes[chosen[0]].data["names"] = [asdict(name) for name in names]
        return outcomes


def _lacks_gpu(result: ScriptResult) -> bool:
    return any(problem.advice == LACKS_GPU for problem in result.problems)


def _with_fake_gpu(plain: ScriptResult, faked: ScriptResult) -> ScriptResult:
    """Return what the fake GPU adds to a result. Any error but a missing module may be its own."""
    if not faked.problems:
        return replace(plain, problems=[], has_fake_gpu=True)
    missing = [problem for problem in faked.problems if problem.missing]
    return replace(plain, problems=[*plain.problems, *missing])


def _missing_names(
    scripts: Sequence[EntryScript], results: dict[str, ScriptResult]
) -> list[MissingName]:
    """Return each use once. Main scripts come first, so a file that one reaches counts as main."""
    first_of_each: dict[object, MissingName] = {}
    for script in scripts:
        for name in results[script.file].names:
            first_of_each.setdefault((name.file, name.line, name.name), name)
    return list(first_of_each.values())


def _scripts_never_to_import(graph: ImportGraph) -> frozenset[str]:
    """Return the names of the scripts that start work, unless another is sure to import them."""
    imported = set()
    for script in graph.scripts:
        for file, reason in script.files.items():
            if reason is None and file != script.file:
                imported.add(file)
    working = [script for script in graph.scripts if script.starts_work]
    return frozenset(script.name for script in working if script.file not in imported)


class _ImportRunner:
    """This tries the imports of scripts in as few processes as gives true results."""

    def __init__(
        self, graph: ImportGraph, settings: ImportSettings, scratch: Path, at_once: int
    ) -> None:
        self._graph = graph
        self._settings = settings
        self._scratch = scratch
        self._at_once = at_once
        # The time of each process counts for its first script.
        self.seconds: dict[str, float] = {}

    def try_scripts(self, scripts: Sequence[EntryScript]) -> dict[str, ScriptResult]:
        """Return the result of each script, by its file."""
        results = self._try_in_groups(scripts, adds_roots=False)
        if not any(extra_roots(script) for script in self._graph.scripts):
            return results
        # A second try tells a folder that PYTHONPATH lacks from a module that is really missing.
        retried = []
        for script in scripts:
            has_problems = results[script.file].problems or results[script.file].optional
            if has_problems and extra_roots(self._graph.follow_alone(script.file)):
                retried.append(script)
        with_roots = self._try_in_groups(retried, adds_roots=True)
        for script in retried:
            results[script.file] = _merge_tries(
                script, results[script.file], with_roots[script.file]
            )
        return results

    def _try_in_groups(
        self, scripts: Sequence[EntryScript], adds_roots: bool
    ) -> dict[str, ScriptResult]:
        """Try each group in one process, and then alone each script that the others may harm."""
        groups = _group_by_search_path(scripts)
        results = self._run([self._importer(group, adds_roots) for group in groups])
        alone = []
        for group in groups:
            for script in _possibly_harmed(group, results):
                alone.append(self._importer([script], adds_roots))
        results.update(self._run(alone))
        return results

    def _importer(self, group: list[EntryScript], adds_roots: bool) -> Importer:
        handle, journal = tempfile.mkstemp(dir=self._scratch)
        os.close(handle)
        files = [script.file for script in group]
        return Importer(self._graph, files, self._settings, Path(journal), adds_roots)

    def _run(self, importers: list[Importer]) -> dict[str, ScriptResult]:
        """Run the importers. Start one that dies again, with the module that ended it as failed."""
        results: dict[str, ScriptResult] = {}
        while importers:
            outcomes = run_in_processes(
                [importer.run for importer in importers],
                self._scratch,
                self._settings.timeout,
                self._at_once,
                steps=TIMEOUTS_PER_PROCESS,
            )
            restarted = []
            for importer, outcome in zip(importers, outcomes):
                first = importer.files[0]
                self.seconds[first] = self.seconds.get(first, 0.0) + outcome.seconds
                culprit = importer.last_module()
                output = outcome.data.get("output", "")
                if outcome.status == PASSED:
                    results.update(outcome.data["results"])
                elif culprit and culprit not in importer.fatal:
                    error = Stopped(f"importing {culprit}, {outcome.reason}", output)
                    importer.fatal[culprit] = error
                    restarted.append(importer)
                else:
                    for file in importer.files:
                        problem = ImportProblem(FAILED, file, 1, outcome.reason, MEND_IT, output)
                        results[file] = ScriptResult([problem])
            importers = restarted
        return results


def _group_by_search_path(scripts: Sequence[EntryScript]) -> list[list[EntryScript]]:
    """Group the scripts that can share a process, so that each module is imported only once."""
    groups: dict[object, list[EntryScript]] = {}
    for script in scripts:
        path = script.search_path
        key: object
        if script.is_main and path.is_edited:
            # One script's edit of the path must not help a main script that has not made it yet.
            key = script.file
        else:
            variables = frozenset(script.variables.items())
            key = script.folder, frozenset(path.folders), path.is_edited, variables
        groups.setdefault(key, []).append(script)
    return list(groups.values())


def _possibly_harmed(
    group: list[EntryScript], results: dict[str, ScriptResult]
) -> list[EntryScript]:
    """Return the scripts that may have failed only by sharing a process.

    That happens when two of them register the same name, for example.
    """
    of_first_script = set(results[group[0].file].problems)
    harmed = []
    for script in group[1:]:
        problems = set(results[script.file].problems) - of_first_script
        if any(problem.status == FAILED and problem.may_depend_on_order for problem in problems):
            harmed.append(script)
    return harmed


def _merge_tries(
    script: EntryScript, plain: ScriptResult, with_roots: ScriptResult
) -> ScriptResult:
    """Choose between a script's two tries. A main script that needs the folders is a gap."""
    if not with_roots.roots:
        return plain
    mended = [problem for problem in plain.problems if problem not in with_roots.problems]
    if not mended:
        return replace(plain, optional=with_roots.optional)
    if not script.is_main:
        return with_roots
    path = ":".join(with_roots.roots)
    advice = f"needs PYTHONPATH={path}: add `env: {{PYTHONPATH: {path}}}` to the recipe"
    gap = ImportProblem(SKIPPED, mended[0].file, mended[0].line, mended[0].error, advice, gap=True)
    return replace(with_roots, problems=[gap, *with_roots.problems])


def _identity(problem: ImportProblem) -> object:
    """Return a key by which a missing module is one problem, however many files import it."""
    return problem.missing or problem


def _distinct(problems: Iterable[ImportProblem]) -> list[ImportProblem]:
    first_of_each: dict[object, ImportProblem] = {}
    for problem in problems:
        first_of_each.setdefault(_identity(problem), problem)
    return list(first_of_each.values())


def _outcome(script: EntryScript, result: ScriptResult, file_count: int) -> Outcome:
    """Turn a main script's result into the outcome of its check."""
    problems = sorted(_distinct(result.problems), key=lambda problem: problem.status != FAILED)
    if not problems:
        reason = f"its imports work, with {file_count} of the project's modules"
        if os.path.dirname(script.file) != script.folder:  # it imports from its own package
            reason += f", if it is started with `python -m {script.name}`"
        if result.has_fake_gpu:
            return Outcome(PASSED, f"{reason}, on a fake GPU", data={"fake_gpu": True})
        return Outcome(PASSED, reason)
    data: dict[str, object] = {"problems": [asdict(problem) for problem in problems]}
    if problems[0].output:
        data["output"] = problems[0].output
    if result.roots:
        data["python_path"] = result.roots
    status, reason = summary(problems)
    return Outcome(status, reason, data=data, gap=leaves_gap(problems))


def _optional_problems(
    scripts: Sequence[EntryScript], results: dict[str, ScriptResult]
) -> list[ImportProblem]:
    """Return the problems that no main script's check reports."""
    reported: set[object] = set()
    problems = []
    for script in scripts:
        result = results[script.file]
        problems += [*result.problems, *result.optional]
        if script.is_main:
            reported.update(_identity(problem) for problem in result.problems)
    return [problem for problem in _distinct(problems) if _identity(problem) not in reported]
