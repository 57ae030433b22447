import itertools
import textwrap
from dataclasses import dataclass

import pytest
import yaml

from envbuild.init.run import Written, init
from envbuild.solve.plan.check import check_recipe
from tests.support.recipes import load_plan


@dataclass(frozen=True)
class Result:
    written: Written
    text: str
    recipe: dict

    @property
    def versions(self):
        return tuple(self.recipe[key] for key in ("torch", "cuda", "python"))

    @property
    def pip(self):
        return self.recipe.get("pip", [])

    @property
    def packages(self):
        return self.recipe.get("packages", {})

    @property
    def plan(self):
        return load_plan(str(self.written.file))

    @property
    def findings(self):
        """All but the warning that most small repositories earn by naming no torch."""
        return [finding for finding in self.written.findings if finding.code != "guessed"]

    def said(self, code):
        findings = (one for one in self.written.findings if one.code == code)
        return "\n".join(f"{one.file}:{one.line}: {one.cause}" for one in findings)


@pytest.fixture(scope="session")
def initialised(tmp_path_factory):
    """Run init on these files. Whatever it writes is held to `check`."""
    top, numbers = tmp_path_factory.mktemp("repositories"), itertools.count()

    def run(files, gpu="RTX 3090", **options):
        folder = top / f"repository-{next(numbers)}"
        folder.mkdir()
        for name, content in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            data = content if isinstance(content, bytes) else textwrap.dedent(content).encode()
            (folder / name).write_bytes(data)
        written = init(folder, gpus=[gpu] if gpu else [], **options)
        text = written.file.read_text()
        [verdict] = check_recipe(str(folder))
        assert verdict.ok and written.ok, (text, verdict.findings)
        result = Result(written, text, yaml.load(text, yaml.BaseLoader))
        assert result.versions == (verdict.torch, verdict.cuda or "cpu", verdict.python)
        return result

    return run
