"""An experiment's results, averaged over the seeds."""

import pandas as pd

from fedscore.scores.printing.text import aligned, counted
from fedscore_simulations.experiments.comparing import EVERYONE, WITHIN
from fedscore_simulations.metrics import HEADLINES


def headline(results: pd.DataFrame) -> str:
    """The measure to lead with."""
    return next(name for name in HEADLINES if (results["measure"] == name).any())


def over_seeds(results: pd.DataFrame) -> pd.DataFrame:
    """Each figure's `mean`, and the standard `error` of that mean."""
    seeds = results.groupby(["condition", "method", "site", "measure"], sort=False)["value"]
    return pd.DataFrame({"mean": seeds.mean(), "error": seeds.sem()}).reset_index()


def summary(results: pd.DataFrame) -> str:
    """A line for each condition and method."""
    lead, means = headline(results), over_seeds(results)
    columns = {
        f"{HEADLINES[lead]} within sites": (WITHIN, lead, 1, ".3f"),
        "over all patients": (EVERYONE, lead, 1, ".3f"),
        "log loss": (EVERYONE, "log_loss", 1, ".3f"),
        "accuracy": (EVERYONE, "accuracy", 1, ".3f"),
        "terms": (EVERYONE, "terms", 1, ".0f"),
        "rounds": (EVERYONE, "rounds", 1, ".0f"),
        "kB from sites": (EVERYONE, "bytes_from_sites", 1000, ",.0f"),
    }
    columns = {title: each for title, each in columns.items() if (means["measure"] == each[1]).any()}
    lines = [("", "", *columns)]
    for (condition, method), own in means.groupby(["condition", "method"], sort=False):
        cells = []
        for site, measure, unit, style in columns.values():
            found = own.loc[(own["site"] == site) & (own["measure"] == measure), ["mean", "error"]].to_numpy() / unit
            shown = found.ravel()[: 2 if site == WITHIN else 1]
            cells.append(" ± ".join(format(number, style) for number in shown if pd.notna(number)))
        lines.append((str(condition), str(method), *cells))
    title = f"On the test patients: means over {counted(results['seed'].nunique(), 'seed')}, ± their standard errors"
    return f"{title}\n\n{aligned(lines, '<<' + '>' * len(columns))}"
