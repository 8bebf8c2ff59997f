"""Fits diffprivlib's logistic regression to the arrays on standard input. It needs an older scikit-learn."""

import io
import json
import sys
import time
from typing import Any

import numpy as np

LENGTHS, PENALTIES = (2.0, 4.0, 8.0), (3.0, 10.0)
"""The settings tried: the length that a median row is scaled to and longer ones are cut to, and ridge × ε / length²."""

if __name__ == "__main__":
    from diffprivlib.models import LogisticRegression
    from sklearn.metrics import log_loss
    from threadpoolctl import threadpool_limits

    given = dict(np.load(io.BytesIO(sys.stdin.buffer.read())))
    x, y, epsilon = given["x"], given["y"], float(given["epsilon"])
    typical = np.median(np.linalg.norm(x, axis=1))
    random = np.random.RandomState(int(given["seed"]))

    def risks(setting: tuple[float, float], rows: Any) -> Any:
        """For these rows, from a fit with fresh noise."""
        length, penalty = setting
        seen, unseen = (length * each / np.linalg.norm(each, axis=1, keepdims=True).clip(typical) for each in (x, rows))
        strength = epsilon / (penalty * length**2)
        model = LogisticRegression(epsilon=epsilon, data_norm=length, C=strength, tol=1e-2, random_state=random)
        return model.fit(seen, y).predict_proba(unseen)[:, 1]

    with threadpool_limits(1):
        start = time.process_time()
        settings = [(length, penalty) for length in LENGTHS for penalty in PENALTIES]
        best = min(settings, key=lambda setting: log_loss(y, risks(setting, x)))
        found = risks(best, given["new"])
        spent = time.process_time() - start
    print(json.dumps({"risks": found.tolist(), "cpu_s": spent}))
