"""Numbers and lists as a sentence wants them."""

from collections.abc import Sequence

import numpy as np


def amount(value: float, beside: float | None = None) -> str:
    """Four significant digits, or as many as tell the value from the one beside it."""
    digits = 4
    if beside is not None and value and value != beside:
        digits = int(np.clip(np.log10(abs(value / (value - beside))) + 3, 4, 15))
    if value and not 1e-6 < abs(value) < 1e15:
        return f"{value:.{digits}g}"
    return np.format_float_positional(value, digits, fractional=False, trim="-")


def relative(observed: float, expected: float) -> str:
    """Such as "12% below", or "0.31 above" where a percentage would mislead."""
    side, gap = "above" if observed > expected else "below", abs(observed - expected)
    if expected > 0 and observed >= 0 and 0.01 <= gap / expected < 10:
        return f"{gap / expected:.0%} {side}"
    return f"{amount(float(f'{gap:.3g}'))} {side}"


def listing(names: Sequence[str], most: int = 4) -> str:
    if len(names) > most:
        names = [*names[: most - 1], f"{len(names) - most + 1} more"]
    return " and ".join([", ".join(names[:-1]), names[-1]] if names[1:] else names)
