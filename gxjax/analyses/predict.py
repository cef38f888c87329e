"""The `predict` workflow, which each analysis with a model completes in its `prediction` module."""

import functools
import importlib
import os
from typing import Any

from gxjax.analyses.workflow import run_workflow
from gxjax.errors import InputError
from gxjax.options.common import PredictOptions
from gxjax.results import Result, load
from gxjax.results.folder import archive_of

_PREDICTORS = {"strong-sets": "strong_sets", "cluster": "cluster"}


def predict(result: Result | str | os.PathLike[str], matrix: Any, **keywords: Any) -> Result:
    """Apply a strong-sets result to new samples, or a cluster result to new genes.

    `result` may be its folder. The keywords are those that say how to read and where to save.
    """
    options = PredictOptions.from_keywords(keywords)
    given = result if isinstance(result, Result) else archive_of(result)
    result = given if isinstance(given, Result) else load(given)
    if result.command not in _PREDICTORS:
        raise InputError(
            f"A {result.command} result has no model to apply. "
            f"Give a result of {' or '.join(_PREDICTORS)}."
        )
    module = importlib.import_module(f"gxjax.analyses.{_PREDICTORS[result.command]}.prediction")
    workflow = functools.partial(module.apply_model, result)
    return run_workflow("predict", module.OUTPUTS, workflow, matrix, options, given)
