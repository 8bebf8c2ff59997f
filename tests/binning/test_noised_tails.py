import numpy as np
import pytest

from fedscore.binning.noised_histogram import NoisedHistogram


@pytest.mark.parametrize(("in_tail", "reaches_it"), [(70, False), (200, True)])
def test_a_tail_that_may_be_noise_does_not_stretch_the_range(in_tail, reaches_it):
    edges, counts = np.array([-2, -1, 0, 1, 2, 5, 10, 20.0]), np.array([400, 1000, 1000, 400, 100, 0, in_tail, 0.0])
    histogram, _ = NoisedHistogram(edges, counts, np.full(8, 20.0**2), False, False).cleaned(int(counts.sum()))
    assert (histogram.edges[-1] > 5) == reaches_it
