"""Fits FasterRisk to the arrays on standard input. Its pinned packages conflict with fedscore's, so it runs apart."""

import io
import json
import sys
import time

import numpy as np

if __name__ == "__main__":
    from fasterrisk.fasterrisk import RiskScoreClassifier, RiskScoreOptimizer
    from threadpoolctl import threadpool_limits

    given = dict(np.load(io.BytesIO(sys.stdin.buffer.read())))
    with threadpool_limits(1):
        start = time.process_time()
        search = RiskScoreOptimizer(given["x"] * 1.0, 2 * given["y"] - 1, k=int(given["terms"]), lb=-5, ub=5)
        search.optimize()
        multiplier, intercept, points = search.get_models(0)
        card = RiskScoreClassifier(multiplier, intercept, points)
        risks = card.predict_prob(given["new"] * 1.0)
        spent = time.process_time() - start
    found = {"risks": risks, "fitted": card.predict_prob(given["x"] * 1.0), "used": np.flatnonzero(points)}
    print(json.dumps({name: each.tolist() for name, each in found.items()} | {"cpu_s": spent}))
