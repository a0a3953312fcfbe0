"""Work that grows with the square of the channels is done in groups, once they are many."""

import numpy as np

ALL_TOGETHER = 128
GROUP = 64


def groups(z: np.ndarray) -> list[np.ndarray]:
    """Split the columns into groups of equal size, keeping correlated ones together."""
    channels = z.shape[1]
    if channels <= ALL_TOGETHER:
        return [np.arange(channels)]
    from scipy.cluster.hierarchy import leaves_list, linkage  # Slow to import.

    sample = z[:: len(z) // 5000 + 1].clip(-5, 5)
    sample = (sample - sample.mean(axis=0)) / (sample.std(axis=0) + 1e-9)
    distance = 1 - np.abs(sample.T @ sample) / len(sample)
    order = leaves_list(linkage(distance[np.triu_indices(channels, 1)].clip(0), "average"))
    return [np.sort(part) for part in np.array_split(order, -(-channels // GROUP))]
