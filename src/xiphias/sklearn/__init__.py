"""scikit-learn estimators that run the model selection of `xi.train`, and an adapter for a trained Model."""

from xiphias.errors import import_extra

import_extra("sklearn", "sklearn")

from xiphias.sklearn.adapter import wrap_model  # noqa: E402
from xiphias.sklearn.estimators import NetworkClassifier, NetworkRegressor  # noqa: E402

__all__ = ["NetworkClassifier", "NetworkRegressor", "wrap_model"]
