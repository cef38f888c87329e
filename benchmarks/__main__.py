"""Time each kernel beside its peers, check that they agree, and print the ratios."""

import argparse
import dataclasses
import importlib
import json
import sys
from pathlib import Path

KERNELS = (
    "correlation",
    "triples",
    "lasso",
    "mixture",
    "imputation",
    "maxt",
    "linear_model",
    "reading",
)


def show(comparison):
    target = f", target {comparison.target:g}×" if comparison.target else ""
    ratio = f"{comparison.ratio:.3g}× the fastest peer" if comparison.ratio else "no peer"
    print(f"\n{comparison.job}: {ratio}{target}")
    print(f"  {'gxjax':<26}{comparison.seconds:9.4f} s   first call {comparison.first_call:.1f} s")
    if comparison.through_engine:
        print(f"  {'gxjax, through the engine':<26}{comparison.through_engine:9.4f} s")
    for peer in comparison.peers:
        timing = " " * 20
        if peer.seconds is not None:
            timing = f"{peer.seconds:9.4f} s {peer.seconds / comparison.seconds:7.1f}×"
        print(f"  {peer.name:<26}{timing}  {'' if peer.agrees else 'DISAGREES: '}{peer.evidence}")
    sys.stdout.flush()


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("kernels", nargs="*", help=f"any of {', '.join(KERNELS)}; default all")
    parser.add_argument("--quick", action="store_true", help="small jobs, to check the set-up")
    parser.add_argument("--json", type=Path, help="also write the figures here")
    arguments = parser.parse_args()
    if unknown := set(arguments.kernels) - set(KERNELS):
        parser.error(f"unknown kernel {unknown}")

    import jax

    from gxjax.engine.devices import choose_devices, describe_devices

    machine = f"{describe_devices(choose_devices('auto'))}; JAX {jax.__version__}"
    print(machine)
    comparisons = []
    for kernel in arguments.kernels or KERNELS:
        for comparison in importlib.import_module(f"benchmarks.{kernel}").compare(arguments.quick):
            show(comparison)
            comparisons.append(comparison)
    if arguments.json:
        rows = [dataclasses.asdict(c) | {"ratio": c.ratio} for c in comparisons]
        arguments.json.write_text(json.dumps({"machine": machine, "jobs": rows}, default=bool))
    return 0 if all(peer.agrees for c in comparisons for peer in c.peers) else 1


if __name__ == "__main__":
    sys.exit(main())
