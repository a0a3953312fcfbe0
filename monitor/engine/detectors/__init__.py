"""The detectors, one to a file, all behind the protocol in `base`."""

from monitor.engine.detectors.base import Detector
from monitor.engine.detectors.hsic import Hsic
from monitor.engine.detectors.principal import KernelPca, Pca, Ppca
from monitor.engine.detectors.residual import Dynamics, Level, Relation, Residual
from monitor.engine.detectors.subspace import Subspace

BY_NAME: dict[str, type[Detector]] = {
    "level": Level,
    "relation": Relation,
    "dynamics": Dynamics,
    "subspace": Subspace,
    "hsic": Hsic,
    "pca": Pca,
    "ppca": Ppca,
    "kernel_pca": KernelPca,
}
__all__ = ["BY_NAME", "Detector", "Hsic", "Residual", "Subspace"]
