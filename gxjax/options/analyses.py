"""Each analysis's command and its options."""

from gxjax.options.classify import ClassifyOptions
from gxjax.options.cluster import ClusterOptions
from gxjax.options.common import AnalysisOptions
from gxjax.options.differential import DifferentialOptions
from gxjax.options.network import NetworkOptions
from gxjax.options.strong_sets import StrongSetsOptions
from gxjax.options.survival import SurvivalOptions

ANALYSES: dict[str, type[AnalysisOptions]] = {
    "differential": DifferentialOptions,
    "classify": ClassifyOptions,
    "strong-sets": StrongSetsOptions,
    "network": NetworkOptions,
    "cluster": ClusterOptions,
    "survival": SurvivalOptions,
}
