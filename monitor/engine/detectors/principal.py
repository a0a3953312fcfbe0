"""Charts on one number per row: its distance from a principal subspace of the reference."""

from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from monitor.engine.charts import Charts, chart
from monitor.engine.condition import fences
from monitor.engine.rows import FLOOR, Reference, Rows, folds
from monitor.engine.settings import Settings
from monitor.stats.kernel_pca import KernelPCA
from monitor.stats.pca import PCA
from monitor.stats.ppca import ProbabilisticPCA

Scorer = PCA | ProbabilisticPCA | KernelPCA
KERNEL_ROWS = 500
KERNEL_COMPONENTS = 32


@dataclass(frozen=True)
class _Principal:
    windowed: ClassVar[bool] = False

    scorer: Scorer
    charts: Charts
    limit: float = np.inf

    @staticmethod
    def learn(z: np.ndarray) -> Scorer:
        raise NotImplementedError

    @classmethod
    def fit(cls, reference: Reference, settings: Settings) -> tuple[Self, np.ndarray]:
        z, usable = reference.z, reference.usable
        tame, distances = z.clip(*fences(z[usable])), np.empty((len(z), 1))
        for fold in folds(usable):
            others = usable.copy()
            others[fold] = False
            distances[fold] = _distances(cls.learn(tame[others]), z[fold], usable[fold])
        charts, evidence = Charts.fit(distances)
        return cls(cls.learn(tame[usable]), charts), evidence

    def judge(self, rows: Rows, out: np.ndarray) -> None:
        evidence = np.empty((len(out), 2))
        distances = _distances(self.scorer, rows.z[rows.past :], rows.usable)
        chart(self.charts, distances, self.limit, evidence)
        out[:, :-1], out[:, -1] = 0, evidence[:, -1]


def _distances(scorer: Scorer, z: np.ndarray, usable: np.ndarray) -> np.ndarray:
    return np.where(usable, np.sqrt(scorer.score(z)), np.nan)[:, None]


class Pca(_Principal):
    """Reconstruction error, with the components that hold 90% of the variance."""

    @staticmethod
    def learn(z: np.ndarray) -> Scorer:
        variances = np.linalg.eigvalsh(z.T @ z)[::-1].cumsum()
        enough = int(np.searchsorted(variances, 0.9 * variances[-1])) + 1
        return PCA(max(min(enough, z.shape[1] - 1), 1)).fit(z)


class Ppca(_Principal):
    """Distance under probabilistic PCA, which weighs moves within the subspace too."""

    @staticmethod
    def learn(z: np.ndarray) -> Scorer:
        model = ProbabilisticPCA("bic").fit(z)
        model.noise_variance = max(model.noise_variance, FLOOR**2)
        return model


class KernelPca(_Principal):
    """Reconstruction error in the kernel's feature space, which follows curves and modes."""

    @staticmethod
    def learn(z: np.ndarray) -> Scorer:
        return KernelPCA(KERNEL_COMPONENTS).fit(z[:: len(z) // KERNEL_ROWS + 1])
