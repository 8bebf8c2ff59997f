"""What the coordinator and every site each derive from the study and the grid. It holds no patient's value."""

from collections.abc import Container
from functools import cached_property, lru_cache

from fedscore.evolution.design import Designs
from fedscore.evolution.sense import Sense
from fedscore.evolution.spelling import Spelling
from fedscore.evolution.variation import Variation
from fedscore.evolution.vocabulary import Vocabulary
from fedscore.outcomes import OUTCOMES
from fedscore.queries.bins import Bins
from fedscore.study.grid import Grid
from fedscore.study.study import Study


class Setting:
    """A study on its agreed grid."""

    def __init__(self, study: Study, grid: Grid) -> None:
        self.study, self.grid = study, grid
        self.outcome = OUTCOMES[study.outcome.kind](study.outcome, grid)
        self.spelling = Spelling(grid)
        self.sense = Sense(grid, study.search)
        self.designs = Designs(grid, self.sense.intervals)

    def within(self, names: Container[str]) -> "Setting":
        """The setting with only some of the predictors. Their terms are standardised just as before."""
        axes = {name: axis for name, axis in self.grid.axes.items() if name in names}
        return Setting(self.study, Grid(**{key: getattr(self.grid, key) for key in Grid.model_fields} | {"axes": axes}))

    @cached_property
    def bins(self) -> Bins:
        """The yes/no terms that cards are made of."""
        return Bins(self.grid)

    @cached_property
    def vocabulary(self) -> Vocabulary:
        """The leaves and constants that formulas are made of."""
        return Vocabulary(self.grid, self.sense)

    @cached_property
    def variation(self) -> Variation:
        """The ways in which a formula's terms change."""
        return Variation(self.vocabulary, self.sense, self.spelling)


def setting_of(study: Study, grid: Grid) -> Setting:
    """The setting, shared by all in one process who have the same study and grid, so that terms compile once."""
    return _setting(study.model_dump_json(), grid.model_dump_json())


@lru_cache(maxsize=2)
def _setting(study: str, grid: str) -> Setting:
    return Setting(Study.model_validate_json(study), Grid.model_validate_json(grid))
