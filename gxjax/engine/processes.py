"""Processes that share a run, through the coordination service of `jax.distributed`.

Each computes whole blocks on its own devices, so all that they exchange is small results. Those go
through the service's key-value store. No other port is opened, and JAX's back ends stay local.
"""

import contextlib
import itertools
import os
from collections.abc import Iterator
from typing import Any

import jax

from gxjax.errors import InputError

_HEARTBEAT_SECONDS, _JOINING_SECONDS, _POLL_MILLISECONDS = 20, 300, 500
_FAILURE = "gxjax/failure"


class ProcessGroup:
    """Every process must make the same calls in the same order. The default is one, alone."""

    def __init__(self, client: Any = None, rank: int = 0, size: int = 1) -> None:
        self._client, self.rank, self.size = client, rank, size
        self._rounds = itertools.count()

    def gather(self, own: bytes) -> list[bytes]:
        """What each process gave, in order of rank."""
        if self.size == 1:
            return [own]
        turn = next(self._rounds)
        # The service fails on very short values.
        self._client.key_value_set_bytes(f"gxjax/{turn}/{self.rank}", b"gxjax" + own)
        found = [self._awaited(f"gxjax/{turn}/{rank}")[5:] for rank in range(self.size)]
        # All have given this turn's, so all have read the last one's.
        self._client.key_value_delete(f"gxjax/{turn - 1}/{self.rank}")
        return found

    def _awaited(self, key: str) -> bytes:
        while True:
            try:
                return self._client.blocking_key_value_get_bytes(key, _POLL_MILLISECONDS)
            except jax.errors.JaxRuntimeError as error:
                if "DEADLINE_EXCEEDED" not in str(error):
                    raise InputError("Contact with the other processes was lost.") from None
            for _, message in self._client.key_value_dir_get(_FAILURE):
                raise InputError(message)


@contextlib.contextmanager
def joined_group(
    slurm: bool, coordinator: str | None, processes: int | None, process: int | None
) -> Iterator[ProcessGroup]:
    """An error in one process is raised in the others. If one dies, JAX ends them all."""
    if not slurm and coordinator is None:
        yield ProcessGroup()
        return
    connection = _connect(slurm, coordinator, processes, process)
    try:
        yield ProcessGroup(connection.client, connection.process_id, connection.num_processes)
    except BaseException as error:
        message = f"Process {connection.process_id} stopped: {error or type(error).__name__}"
        with contextlib.suppress(jax.errors.JaxRuntimeError):
            connection.client.key_value_set(f"{_FAILURE}/{connection.process_id}", message)
        raise
    finally:
        with contextlib.suppress(jax.errors.JaxRuntimeError):
            connection.shutdown()


def _connect(
    slurm: bool, coordinator: str | None, processes: int | None, process: int | None
) -> Any:
    # `jax.distributed.initialize` would make this state global, and hides its store.
    from jax._src.distributed import State

    if slurm and "SLURM_STEP_NODELIST" not in os.environ:
        raise InputError("--slurm: this is not a task of a Slurm step. Start it with srun.")
    if coordinator is not None and not coordinator.rpartition(":")[2].isdecimal():
        raise InputError(f"--coordinator takes HOST:PORT, not {coordinator!r}.")
    connection, setting = State(), "jax_enable_preemption_service"
    before = jax.config.values[setting]
    jax.config.update(setting, False)  # it would swallow the SIGTERM that ends a job
    try:
        connection.initialize(
            coordinator,
            processes,
            process,
            # Other kinds of detection query cloud metadata servers.
            cluster_detection_method="slurm" if slurm else "deactivate",
            coordinator_bind_address=coordinator,
            initialization_timeout=_JOINING_SECONDS,
            heartbeat_timeout_seconds=_HEARTBEAT_SECONDS,
            shutdown_timeout_seconds=_HEARTBEAT_SECONDS,
        )
    finally:
        jax.config.update(setting, before)
    return connection
