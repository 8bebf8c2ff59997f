import pickle

import numpy as np
import pytest

import fedscore
from fedscore.errors import FedscoreWarning

PREDICTORS = ["age", "ward"]


def fitted(known, table):
    """An estimator of the known kind of outcome, and its method that gives the score's first column."""
    common, X, sites = {"max_size": 3, "select": "best"}, table[PREDICTORS], table["site"]
    if known.kind == "binary":
        model = fedscore.ScoreClassifier(**common).fit(X, table["died"], sites=sites)
        return model, lambda *given, **keys: model.predict_proba(*given, **keys)[:, 1]
    if known.kind == "continuous":
        model = fedscore.ScoreRegressor(**common).fit(X, table["stay"], sites=sites)
        return model, model.predict
    if known.kind == "ordinal":
        model = fedscore.ScoreOrdinal(**common).fit(X, table["grade"], sites=sites)
        return model, lambda *given, **keys: 1 - model.predict_proba(*given, **keys)[:, 0]
    competing = known.kind == "competing"
    y = {"time": table["days"], "event": table["cause" if competing else "ended"]}
    model = fedscore.ScoreSurvival("card", horizon=10, competing=[2] if competing else None, **common)
    return model.fit(X, y, sites=sites), model.predict_risk


def test_predictions_with_sites_are_right_at_each(known):
    table = known.sites(1000, shift=[-1, 0, 1]).sample(frac=1, random_state=0)
    model, predict = fitted(known, table)
    truth, unit = known.score().link.predict(table["eta"].to_numpy()), 4 if known.kind == "continuous" else 1
    shared, own = predict(table), predict(table, sites=table["site"])
    assert np.abs(own - truth).mean() < 0.04 * unit < 0.1 * unit < np.abs(shared - truth).mean()
    assert (model.predict(table, sites=table["site"]) != model.predict(table)).any()
    assert list(pickle.loads(pickle.dumps(model)).own_scores_) == ["site 0", "site 1", "site 2"]


def test_a_new_site_gets_the_shared_score_and_bad_sites_are_refused(binary, refusal):
    table = binary.sites(300, shift=[-1, 1])
    _, predict = fitted(binary, table)
    with pytest.warns(FedscoreWarning, match="'new', so the shared score"):
        mixed = predict(table[:2], sites=["new", "site 0"])
    assert (mixed == predict(table[:2])).tolist() == [True, False]
    assert "names no site" in refusal(predict, table[:2], sites=[None, "site 0"])
    alone = fedscore.ScoreClassifier("linear").fit(table[PREDICTORS], table["died"])
    assert "fitted without `sites`" in refusal(alone.predict, table, sites=table["site"])
