"""Keep the secrets in a recipe's `env` and `smoke` out of what is built from it."""

from collections.abc import Iterator

from envbuild.core.report import Finding
from envbuild.core.secrets import is_secret, mask_command
from envbuild.solve.recipe.model import Recipe


def secret_variables(recipe: Recipe) -> dict[str, str]:
    """Return the variables of `env` that only `run` sets, and that no output holds."""
    secrets = {}
    for name, value in sorted((recipe.env or {}).items()):
        if name not in (recipe.not_secret or ()) and is_secret(name, value):
            secrets[name] = value
    return secrets


def public_variables(recipe: Recipe) -> dict[str, str]:
    """Return the variables of `env` that are no secrets."""
    secrets = secret_variables(recipe)
    variables = sorted((recipe.env or {}).items())
    return {name: value for name, value in variables if name not in secrets}


def public_commands(recipe: Recipe) -> tuple[str, ...]:
    """Return the commands of `smoke`, with any secrets masked."""
    return tuple(mask_command(command, recipe.not_secret or ()) for command in recipe.smoke or ())


def secret_findings(recipe: Recipe) -> Iterator[Finding]:
    """Yield a warning for each value that the image and the bundle will lack."""

    def warning(key: str, cause: str, fix: str) -> Finding:
        """Return a warning at the line of one of the recipe's keys."""
        where = recipe.places[key]
        return Finding(
            code="secret-left-out",
            severity="warning",
            cause=cause,
            fix=f"{fix} If it is no secret, list its name under `not_secret`.",
            file=where.file,
            line=where.line,
        )

    for name in secret_variables(recipe):
        cause = f"{name} looks like a secret, so it is left out of the image and the bundle"
        yield warning("env", cause, "`envbuild run` sets it; elsewhere, export it yourself.")
    for written, public in zip(recipe.smoke or (), public_commands(recipe), strict=True):
        if written != public:
            cause = f"a smoke command seems to hold a secret, so it runs as `{public}`"
            yield warning("smoke", cause, "Remove the secret, as the test has no network.")
