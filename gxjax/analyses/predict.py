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

    Args:
        result: A `Result` of `strong_sets` or `cluster`, or its folder.
        matrix: The new data, genes × samples: a Matrix, path, DataFrame or array.
        **keywords: The options that say how to read it and where to save.

    Returns:
        A `Result` whose main table has a row for each new sample or gene.

    Example:
        >>> import gxjax
        >>> study = gxjax.simulate.strong_sets(n_genes=20)
        >>> panel = gxjax.strong_sets(study.matrix, label="tissue", size=1, permutations=0, folds=0)
        >>> gxjax.predict(panel, study.matrix).command
        'predict'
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
