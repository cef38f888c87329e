"""Which kind of device a kernel is being traced for.

The answer picks tile shapes and inner loops; it never changes a result.
"""

from typing import Any

import jax


def _default_device() -> Any:
    chosen = jax.default_device.value
    return jax.local_devices(backend=chosen)[0] if isinstance(chosen, str | None) else chosen


def on_gpu() -> bool:
    return _default_device().platform == "gpu"


def on_hopper() -> bool:
    return getattr(_default_device(), "compute_capability", None) == "9.0"
