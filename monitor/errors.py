"""The one error that users are meant to see."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """Bad data or settings. The message names the place and the cause, and stands alone."""


def suggest(word: str, choices: Iterable[str]) -> str:
    """Return the end of an error message that offers the nearest choice, or lists a few."""
    known = {choice.casefold(): choice for choice in choices}
    if close := get_close_matches(word.casefold(), known, n=1):
        return f"did you mean {known[close[0]]!r}?"
    more = f" and {len(known) - 12} more" if len(known) > 12 else ""
    return f"choose from {', '.join(list(known.values())[:12])}{more}"
