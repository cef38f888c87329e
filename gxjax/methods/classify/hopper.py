"""The permutation count as one fused kernel for Hopper GPUs (Pallas Mosaic GPU).

Tensor cores multiply float16. Each float32 is split into a high and a low half, and
high·high + high·low + low·high, summed in float32, keeps about 21 bits. Only the running
maximum over the markers ever reaches memory.
"""

from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int32

from gxjax.numerics.tiles import even_tile, pad_to, to_tiles

_GENES, _SHUFFLES, _STAGES = 128, 64, 4
_SWIZZLE = 32
_LONGEST_PROFILE = 96  # four stages of longer ones overflow shared memory
_SCRATCH_BYTES = 2**29
# Lifts the low halves clear of float16's subnormal range.
_GAIN = 2.0**8


def supports(genes: Float[Array, "genes m"]) -> bool:
    return genes.dtype == jnp.float32 and genes.shape[1] <= _LONGEST_PROFILE


def count(
    genes: Float[Array, "genes m"],
    markers: Float[Array, "markers m"],
    permutations: Int32[Array, "B m"],
    threshold: Float[Array, " genes"],
) -> Int32[Array, " genes"]:
    """The permutations under which some marker's product with a gene reaches its threshold."""
    high, low = _halves(genes)
    left = pad_to(_side_by_side(high, high, low), _GENES)
    high, low = _halves(markers)
    bytes_per_shuffle = 4 * len(left) + 2 * len(markers) * left.shape[1]
    tile = even_tile(len(permutations), max(_SCRATCH_BYTES // bytes_per_shuffle, 1), _SHUFFLES)

    def add(counts: Array, shuffles: tuple[Array, Array]) -> tuple[Array, None]:
        order, real = shuffles
        right = _side_by_side(high[:, order], low[:, order], high[:, order])
        reached = _largest_products(left, right)[: len(genes)] >= _GAIN**2 * threshold[:, None]
        return counts + (reached & real[None]).sum(1, dtype=jnp.int32), None

    shuffles = to_tiles(permutations, tile), to_tiles(permutations[:, 0] >= 0, tile)
    return lax.scan(add, jnp.zeros(len(genes), jnp.int32), shuffles)[0]


def _halves(values: Float[Array, "n m"]) -> tuple[Float[Array, "n m"], Float[Array, "n m"]]:
    values = values * _GAIN
    # XLA may elide a round trip through float16, but never reduce_precision.
    high = lax.reduce_precision(values, exponent_bits=5, mantissa_bits=10)
    return high.astype(jnp.float16), (values - high).astype(jnp.float16)


def _side_by_side(*halves: Float[Array, "*rows m"]) -> Float[Array, "*rows depth"]:
    return pad_to(jnp.concatenate(halves, axis=-1), _SWIZZLE // 2, axis=-1)


def _largest_products(
    left: Float[Array, "genes depth"], right: Float[Array, "markers B depth"]
) -> Float[Array, "genes B"]:
    """max over k of left @ right[k].T, one (genes, shuffles) tile to each thread block."""
    # Pallas takes a noticeable time to import, and only this GPU needs it.
    from jax.experimental import pallas as pl
    from jax.experimental.pallas import mosaic_gpu as plgpu

    n_markers, n_shuffles, depth = right.shape
    n_columns = n_shuffles // _SHUFFLES

    def swizzled(width_bytes: int, itemsize: int) -> tuple[Any, ...]:
        tiling = plgpu.TilingTransform((8, width_bytes // itemsize))
        return tiling, plgpu.SwizzleTransform(width_bytes)

    operand = swizzled(_SWIZZLE, 2)

    def program(
        left_ref: Any, right_ref: Any, out_ref: Any, genes: Any, staging: Any, arrived: Any
    ) -> None:
        rows = pl.ds(lax.axis_index("rows") * _GENES, _GENES)
        column = lax.axis_index("columns")
        plgpu.copy_gmem_to_smem(left_ref.at[rows], genes, arrived)
        plgpu.barrier_wait(arrived)

        def meet_marker(_: Any, marker: Any, largest: Array) -> Array:
            def multiply(accumulator: Any) -> Array:
                plgpu.wgmma(accumulator, genes, marker.transpose((1, 0)))
                return accumulator[...]

            accumulator = plgpu.WGMMAAccumulatorRef((_GENES, _SHUFFLES), jnp.float32)
            products = pl.run_scoped(multiply, accumulator)
            return jnp.maximum(largest, products)

        marker_tile = plgpu.BlockSpec(
            (_SHUFFLES, depth), lambda k: (k * n_columns + column, 0), transforms=operand
        )
        lowest = jnp.full((_GENES, _SHUFFLES), -jnp.inf, jnp.float32)
        staging[...] = plgpu.emit_pipeline(
            meet_marker,
            grid=(n_markers,),
            in_specs=[marker_tile],
            max_concurrent_steps=_STAGES,
            init_carry=plgpu.layout_cast(lowest, plgpu.Layout.WGMMA),
        )(right_ref)
        plgpu.commit_smem()
        plgpu.copy_smem_to_gmem(staging, out_ref.at[rows, pl.ds(column * _SHUFFLES, _SHUFFLES)])
        plgpu.wait_smem_to_gmem(0)

    return plgpu.kernel(
        program,
        out_type=jax.ShapeDtypeStruct((len(left), n_shuffles), jnp.float32),
        scratch_types=[
            plgpu.SMEM((_GENES, depth), jnp.float16, transforms=operand),
            plgpu.SMEM((_GENES, _SHUFFLES), jnp.float32, transforms=swizzled(128, 4)),
            plgpu.Barrier(),
        ],
        grid=(n_columns, len(left) // _GENES),
        grid_names=("columns", "rows"),
        compiler_params=plgpu.CompilerParams(lowering_semantics=plgpu.LoweringSemantics.Lane),
    )(left, right.reshape(-1, depth))
