"""A streaming anomaly monitor for sensor feeds."""

from importlib import import_module
from typing import Any

# Each name is imported on first use, so that the command line starts without NumPy or Numba.
_HOMES = {
    "InputError": "errors",
    "subspace_score": "stats.subspace",
    "hsic_test": "stats.hsic",
    "pairs": "stats.pairs",
    "PCA": "stats.pca",
    "ProbabilisticPCA": "stats.ppca",
    "KernelPCA": "stats.kernel_pca",
    "Monitor": "engine.monitor",
    "read": "feeds.table",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'monitor' has no attribute {name!r}")
    globals()[name] = value = getattr(import_module(f"monitor.{_HOMES[name]}"), name)
    if name == "Monitor":
        # A notebook shows a result as a report. The engine knows no views, so they meet here.
        import_module("monitor.engine.result").Result._repr_html_ = _as_html
    return value


def _as_html(result: Any) -> str:
    from monitor.web.report import inline

    return inline(result)


def __dir__() -> list[str]:
    return __all__
