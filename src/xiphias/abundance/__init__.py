"""A standardised index of abundance, from the model log(mean catch) = log(effort) + period effect + f(inputs).

`api.estimate_index` runs these stages: `survey` and `grid` read the tables, `selection` chooses the penalty and the
family's parameter, `bootstrap` fits the model of `fitting` and computes the intervals, and `diagnostics` checks it.
"""

from xiphias.abundance.api import estimate_index
from xiphias.abundance.result import AbundanceIndex

__all__ = ["AbundanceIndex", "estimate_index"]
