"""A histogram of the sizes of residuals, from whose noised counts a measured outcome's variance is read."""

import numpy as np

from fedscore.arrays import Floats, Integers


class ResidualSizes:
    """Two cells for each doubling, between two powers of 2, and an open cell at either end."""

    def __init__(self, lowest_power: float, highest_power: float) -> None:
        self.edges = 2.0 ** np.arange(lowest_power, highest_power + 0.25, 0.5)
        self._middles = np.append(self.edges, self.edges[-1] * 2**0.5) / 2**0.25

    def __len__(self) -> int:
        return len(self._middles)

    def cells(self, residuals: Floats) -> Integers:
        """Each residual's cell."""
        return np.searchsorted(self.edges, np.abs(residuals))

    def mean_square(self, shares: Floats, quantile: float, multiple: float) -> float:
        """From each cell's share of the patients. No size counts as more than a `multiple` of that `quantile`."""
        usual = self._middles[min(int(np.searchsorted(shares.cumsum(), quantile)), len(self) - 1)]
        return float(shares @ np.minimum(self._middles, multiple * usual) ** 2)
