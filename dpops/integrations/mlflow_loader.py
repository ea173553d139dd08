"""Loads a dpops export for `mlflow.pyfunc`. A copy of this file goes into every MLflow model.

Those copies may meet any later dpops, so they use its public interface alone.
"""

import sys
from pathlib import Path
from typing import Any


class Scorer:
    def __init__(self, model: Any) -> None:
        self._model = model

    def predict(self, model_input: Any, params: Any = None) -> Any:
        """Return a DataFrame with the columns of `dpops predict`, apart from the person's id.

        A synthetic table returns as many new rows as it is given, whatever they hold.
        """
        import pandas as pd
        from mlflow.exceptions import MlflowException

        import dpops

        if hasattr(self._model, "sample"):
            return pd.DataFrame(self._model.sample(max(1, len(model_input))))
        is_table = hasattr(self._model, "classes")
        try:
            rows = is_table and isinstance(model_input, list)
            answers = self._model.predict(pd.DataFrame(model_input) if rows else model_input)
        except dpops.InputError as error:
            raise MlflowException.invalid_parameter_value(str(error)) from None
        if not is_table:
            return answers["score"]
        for at, name in enumerate(self._model.classes):
            answers[f"score_{name}"] = answers["probabilities"][:, at]
        answers.pop("probabilities", None)
        index = model_input.index if isinstance(model_input, pd.DataFrame) else None
        return pd.DataFrame(answers, index)


def _load_pyfunc(path: str) -> Scorer:
    # It comes last on the path, so that an installed dpops is never hidden.
    sys.path.append(str(Path(__file__).with_name("dpops.zip")))
    import dpops

    return Scorer(dpops.load(path))
