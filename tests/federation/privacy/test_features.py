"""Features against plain matrix products, and the bins that a site keeps between questions."""

import numpy as np
import pytest

from fedscore.data.cohort import Cohort
from fedscore.federation.privacy.contributions import row_product
from fedscore.federation.site import Site
from fedscore.study.bins import Binning
from fedscore.synthesis.features import Features
from fedscore.synthesis.queries import NoisedProducts
from fedscore.terms import parse

COUNTS = {"edges": (0, 1, 2), "counts": (50, 50)}


def binning_at(*cuts):
    binned = {"variable": {}, "spread": COUNTS, "cuts": cuts}
    return Binning(patients=100, predictors={"x": binned, "y": binned}, outcome=COUNTS)


@pytest.mark.parametrize("rows", [0, 1, 31, 32, 33, 500])
@pytest.mark.parametrize("filled", [0, 0.3, 1])
def test_features_are_their_mixing_times_the_shapes_and_terms(rows, filled):
    random = np.random.default_rng(rows)
    x, y = random.uniform(0, 2, (2, rows))
    x[::7] = np.nan
    shapes = {"x": random.normal(size=(3, 4)), "y": random.normal(size=(2, 4))}
    mixing, centre = random.normal(size=(9, 6)) * (random.random((9, 6)) < filled), random.normal(size=9)
    features = Features(
        shapes={name: own.tolist() for name, own in shapes.items()},
        terms=(parse("y^3"),),
        mixing=mixing.tolist(),
        centre=centre.tolist(),
    )
    cells = [np.where(np.isnan(each), 3, np.digitize(each, [0.5, 1.5])) for each in (x, y)]
    raw = np.vstack([shapes["x"][:, cells[0]], shapes["y"][:, cells[1]], y**3])
    found = features.values(binning_at(0.5, 1.5), {"x": x, "y": y}, rows)
    assert found == pytest.approx(mixing @ raw - centre[:, None], abs=1e-12)
    assert row_product(mixing, raw) == pytest.approx(mixing @ raw, abs=1e-12)


def test_a_site_s_answer_does_not_rest_on_what_it_was_asked_before(study_of):
    random, study = np.random.default_rng(0), study_of({"x": {}, "y": {}})
    cohort = Cohort(dict(zip("xy", random.uniform(0, 2, (2, 300)), strict=True)), np.zeros(300))
    held_out = random.random(300) < 0.5

    def total(site, part, cut):
        with site.on(binning_at(cut)):
            query = NoisedProducts(rho=1, part=part, features=Features(shapes={"x": [[0, 1, 0]]}))
            return query.bounded_total(site).item()

    asked = [(part, cut) for cut in (0.5, 1.5, 0.5) for part in ("all", "training", "held-out", "all")]
    used = Site("a", cohort, study, 0, held_out)
    totals = [total(used, *each) for each in asked]
    assert totals == [total(Site("a", cohort, study, 0, held_out), *each) for each in asked]
    assert len(set(totals)) == 6


def test_a_question_cannot_ask_for_tables_that_would_fill_the_memory():
    features = Features(shapes={"x": [[0.0] * 10_000]}, mixing=[[1.0]] * 2000)
    with pytest.raises(ValueError, match="too many cells"):
        features.values(binning_at(1), {"x": np.zeros(0)}, 0)
