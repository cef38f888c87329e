"""The nearest-marker classifier as a model that can be trained."""

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, Float, Int, Int32

from gxjax.methods.classify.smooth import soft_vote
from gxjax.methods.classify.vote import class_numbers, knn_vote
from gxjax.numerics.precision import as_float


class KnnClassifier(eqx.Module):
    """Its parameters are the markers' profiles and the temperature, which stays positive."""

    markers: Float[Array, "markers m"]
    log_temperature: Float[Array, ""]
    classes: Int32[Array, " markers"]
    n_classes: int = eqx.field(static=True)
    n_neighbours: int = eqx.field(static=True)

    def __init__(
        self,
        markers: Float[ArrayLike, "markers m"],
        classes: Int[ArrayLike, " markers"],
        n_classes: int,
        n_neighbours: int = 2,
        temperature: Float[ArrayLike, ""] = 0.02,
    ) -> None:
        self.markers, self.classes = as_float(markers), class_numbers(classes)
        self.log_temperature = jnp.log(jnp.asarray(temperature, self.markers.dtype))
        self.n_classes, self.n_neighbours = n_classes, n_neighbours

    def __call__(
        self,
        profiles: Float[ArrayLike, "genes m"],
        *,
        excluded: Bool[ArrayLike, "genes markers"] | None = None,
    ) -> Float[Array, "genes classes"]:
        """Each class's smooth share of the vote."""
        settings = self.n_classes, jnp.exp(self.log_temperature), self.n_neighbours
        return soft_vote(profiles, self.markers, self.classes, *settings, excluded=excluded)

    def vote(self, profiles: Float[ArrayLike, "genes m"]) -> Int32[Array, " genes"]:
        """The hard vote, which is −1 for a tie."""
        return knn_vote(profiles, self.markers, self.classes, self.n_neighbours)
