"""Finding the few True entries of a large mask, without a pass that XLA would do slowly."""

import functools

import equinox as eqx
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Int32, UInt32

_BITS = 32


class Survivors(eqx.Module):
    """A mask packed into words: bit b of word w is the mask's flat entry b × words + w."""

    words: UInt32[Array, " words"]

    @staticmethod
    def of(mask: Bool[Array, "..."]) -> "Survivors":
        rows = mask.reshape(_BITS, -1)
        bits = [rows[bit].astype(jnp.uint32) << bit for bit in range(_BITS)]
        return Survivors(functools.reduce(jnp.bitwise_or, bits))

    @property
    def per_word(self) -> Int32[Array, " words"]:
        return lax.population_count(self.words).astype(jnp.int32)

    def flat_indices(
        self, ranks: Int32[Array, " n"], running_count: Int32[Array, " words"]
    ) -> Int32[Array, " n"]:
        """Where the survivors of these ranks are. `running_count` is the cumulative `per_word`."""
        word = jnp.searchsorted(running_count, ranks, side="right", method="scan_unrolled")
        word = word.clip(max=len(self.words) - 1).astype(jnp.int32)
        from_the_top = running_count[word] - ranks
        tails = self.words[word][:, None] >> jnp.arange(1, _BITS, dtype=jnp.uint32)[None]
        still_there = lax.population_count(tails).astype(jnp.int32) >= from_the_top[:, None]
        return still_there.sum(1, dtype=jnp.int32) * len(self.words) + word
