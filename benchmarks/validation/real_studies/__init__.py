"""The defaults on real studies with known answers, beside their rivals.

Each module has `checks(quick)`, which yields a `Check` for each figure. With `quick` it runs a few
of them on small jobs, whose figures say nothing of the targets.
"""

import os
from dataclasses import dataclass, field
from pathlib import Path

DATA = Path(os.environ.get("GXJAX_TEST_DATA", Path(__file__).parents[4] / "shared" / "data"))


@dataclass(frozen=True)
class Check:
    """A figure of a default, its target, and the same figure for each rival by name.

    `held_out` says that these data had no part in designing the default.
    """

    name: str
    value: float
    least: float | None = None
    most: float | None = None
    rivals: dict[str, float] = field(default_factory=dict)
    held_out: bool = False

    @property
    def is_met(self):
        return (self.least is None or self.value >= self.least) and (
            self.most is None or self.value <= self.most
        )

    def __str__(self):
        bounds = {"at least": self.least, "at most": self.most}
        notes = [f"{word} {bound:.4g}" for word, bound in bounds.items() if bound is not None]
        notes += [f"{name} {value:.4g}" for name, value in self.rivals.items()]
        notes += ["held out"] * self.held_out
        verdict = "     " if self.is_met else "SHORT"
        return f"{verdict} {self.name}: {self.value:.4g}" + f" ({'; '.join(notes)})" * bool(notes)
