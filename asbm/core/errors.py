"""The one exception that means "fix your input", as opposed to a bug."""

from collections.abc import Iterable


class InputError(ValueError):
    """A mistake that the user can mend. The commands print it and exit with status 2."""


def listing(names: Iterable[object], limit: int = 8) -> str:
    """Join names for a message, cutting a long list short."""
    shown = [str(name) for name in names]
    rest = f" and {len(shown) - limit:,} more" if len(shown) > limit else ""
    return ", ".join(shown[:limit]) + rest
