"""Check each default on real studies, and exit with 1 if a figure misses its target."""

import argparse
import importlib
import pkgutil
import sys
from pathlib import Path

METHODS = [m.name for m in pkgutil.iter_modules([str(Path(__file__).parent)]) if m.name[0] != "_"]


def main():
    parser = argparse.ArgumentParser(prog=f"python -m {__package__}", description=__doc__)
    parser.add_argument("methods", nargs="*", help=f"{', '.join(METHODS)}; default all")
    parser.add_argument("--quick", action="store_true", help="small jobs, with no verdict")
    arguments = parser.parse_args()
    if unknown := set(arguments.methods) - set(METHODS):
        parser.error(f"no method is called {', '.join(sorted(unknown))}")
    n_short = 0
    for name in arguments.methods or METHODS:
        print(f"== {name}", flush=True)
        for check in importlib.import_module(f"{__package__}.{name}").checks(arguments.quick):
            print(check, flush=True)
            n_short += not check.is_met
    return f"Figures short of their targets: {n_short}" if n_short and not arguments.quick else 0


if __name__ == "__main__":
    sys.exit(main())
