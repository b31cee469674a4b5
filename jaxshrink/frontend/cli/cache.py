"""`jaxshrink cache`."""

import click

from jaxshrink.errors import UsageError
from jaxshrink.text import counted

EXAMPLES = """\b
Examples:
  jaxshrink cache
  jaxshrink cache --prune 5
  jaxshrink cache --prune 0
"""
# They come with every JAX, and so do not tell one environment from another.
_NOT_LISTED = ("jax", "jaxlib", "ml_dtypes", "opt_einsum")


@click.command(epilog=EXAMPLES)
@click.option(
    "--prune",
    "keep",
    type=click.FloatRange(0),
    metavar="GB",
    help="Remove the least recently used environments until the rest fit in this size.",
)
def cache(keep: float | None) -> None:
    """List the environments that jaxshrink has built, or remove some."""
    from jaxshrink.execute.environments.cache import cache_folder, cached_environments, prune, size_limit
    from jaxshrink.frontend.cli.tables import print_table

    limit = size_limit()
    try:
        if keep is not None:
            removed = prune(keep * 1e9)
            click.echo(f"Removed {_count([environment.size for environment in removed])}.")
        environments = cached_environments()
    except OSError as error:
        raise UsageError(f"Cannot use the cache: {error}") from None
    rows = []
    for environment in environments:
        packages = environment.packages
        others = ", ".join(name for name in packages if name not in _NOT_LISTED)
        size, used = f"{environment.size / 1e6:,.0f} MB", f"{environment.last_used:%Y-%m-%d %H:%M}"
        rows.append((environment.home.name, used, size, environment.python, packages.get("jax", ""), others))
    if rows:
        print_table(("folder", "last used", "size", "python", "jax", "other packages"), rows)
    sizes = [environment.size for environment in environments]
    click.echo(f"{cache_folder()} holds {_count(sizes)}. Its limit is {limit / 1e9:g} GB.")
    if keep is not None and sum(sizes) > keep * 1e9:
        click.echo("Those that are left are in use.")


def _count(sizes: list[int]) -> str:
    return f"{counted(len(sizes), 'environment')} ({sum(sizes) / 1e9:.1f} GB)"
