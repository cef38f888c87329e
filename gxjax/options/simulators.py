"""The settings of each simulator, and the options of `simulate`."""

from pathlib import Path
from typing import ClassVar, Literal

from gxjax.errors import InputError
from gxjax.options.declaration import Options, option

Background = Literal["independent", "random_walk"]

MOST_GENES, MOST_SAMPLES = 2**25, 2**20
# Each gene's regulators are then drawn from a list of all genes.
_MOST_GENES_WITH_HUBS = 60_000
# At the usual P₀, the genes that pass by chance could all but account for `classify`'s classes.
SIMULATED_P0 = 0.002
_BACKGROUND = "The noise along time."


class SimulateOptions(Options):
    """What `simulate` takes beside a simulator's settings."""

    out: Path = option("The store to write, such as study.h5. Its other files go beside it.")
    seed: int = option("Seed of every random draw.", default=0, least=0, most=2**63 - 1)
    compress: bool = option("Gzip the store's chunks.", default=False)
    overwrite: bool = option("Replace existing files.", default=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.out.suffix.lower() not in (".h5", ".hdf5"):
            raise InputError(f"--out {self.out} must end in .h5, as in --out study.h5.")


class Settings(Options):
    """The base of a simulator's settings. `command` is the analysis that it is made for."""

    command: ClassVar[str]


class DifferentialSettings(Settings):
    """Two groups on arrays that differ in offset and scale, and genes of unlike variances."""

    command = "differential"
    n_genes: int = option("Genes.", default=5000, least=1, most=MOST_GENES)
    group_sizes: tuple[int, int] = option(
        "Control and treated samples.", default=(12, 12), least=1, most=MOST_SAMPLES // 2
    )
    changed: float = option("The share of genes that differ.", default=0.05, least=0, most=1)
    effects: tuple[float, float] = option(
        "Those move up or down by between so many of their SDs.",
        default=(1.5, 3),
        least=0,
        most=1000,
    )
    control_sd: float = option(
        "The control group's SD over the treated group's.", default=1.0, least=0.01, most=100
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "effects", tuple(sorted(self.effects)))


class ClassifySettings(Settings):
    """Time courses in which a few classes of genes share a shape, and some are labelled."""

    command = "classify"
    n_genes: int = option("Genes.", default=2500, least=2, most=MOST_GENES)
    n_times: int = option("Time points.", default=12, least=2, most=MOST_SAMPLES)
    n_classes: int = option("Classes.", default=4, least=1, most=1000)
    class_size: int = option("Genes in each class.", default=60, least=1, most=MOST_GENES)
    n_markers: int = option(
        "Labelled genes in each class, at most.", default=30, least=1, most=MOST_GENES
    )
    noise: float = option("The noise's SD, beside shapes of SD 1.", default=0.35, least=0, most=100)
    background: Background = option(_BACKGROUND, default="independent")

    def __post_init__(self) -> None:
        super().__post_init__()
        _check_fits("--n-classes × --class-size", self.n_classes * self.class_size, self.n_genes)


class OsteogenesisSettings(Settings):
    """The design of Theilhaber et al.: intensities under BMP-2, TGF-β and their solvent.

    Each has six times in duplicate. Of 481 marker probes in five classes, Tubulin and Hsp are
    negative controls. Every gene also drifts on its own, and its probes drift together.
    """

    command = "classify"
    n_probes: int = option("Probes.", default=34_130, least=1, most=2**22)
    background: Background = option(_BACKGROUND, default="independent")


class StrongSetsSettings(Settings):
    """Two Gaussian classes that a few genes separate together, and much less in smaller sets."""

    command = "strong-sets"
    n_genes: int = option("Genes, each of SD 1.", default=250, least=1, most=MOST_GENES)
    n_samples: int = option("Samples, half in each class.", default=40, least=2, most=MOST_SAMPLES)
    set_size: int = option("Genes that carry the class.", default=3, least=1, most=8)
    shift: float = option("The difference of classes in each.", default=1.1, least=0, most=100)
    cancelled: float = option(
        "The share of their noise that cancels in their sum. At 0 they are independent.",
        default=0.9,
        least=0,
        most=0.999,
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        _check_fits("--set-size", self.set_size, self.n_genes)


class NetworkSettings(Settings):
    """Time courses of a sparse network, with noise at every step."""

    command = "network"
    n_genes: int = option("Genes.", default=100, least=2, most=2**22)
    n_series: int = option("Time courses.", default=10, least=1, most=1000)
    n_times: int = option("Points in each.", default=21, least=2, most=1000)
    n_regulators: int = option("Other genes that each gene follows.", default=2, least=0, most=100)
    model: Literal["linear", "sigmoid", "discrete", "pathway", "modules", "kinetic"] = option(
        "How it follows them. pathway and modules have a wiring of their own.", default="linear"
    )
    hubs: bool = option("A few genes regulate many.", default=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        _check_fits("--n-regulators + 1", self.n_regulators + 1, self.n_genes)
        if self.hubs and self.n_genes > _MOST_GENES_WITH_HUBS:
            raise InputError(f"--hubs takes --n-genes up to {_MOST_GENES_WITH_HUBS:,}.")


class OsteoblastsSettings(Settings):
    """The design of van Someren et al.: a treated and an untreated culture on two-channel arrays.

    There are three arrays of a shared day 0, then one of each culture on days 1, 2, 6 and 10.
    One array is contaminated. Publications mention most linked pairs, and many others.
    """

    command = "network"
    n_genes: int = option(
        "Genes that respond through a linear network.", default=101, least=5, most=5000
    )
    n_quiet: int = option(
        "Genes that change less than the housekeeping genes.", default=400, least=0, most=10**6
    )


class ClusterSettings(Settings):
    """A tumour study like that of Muro et al., in which a tenth of the samples are normal tissue.

    Two clusters tell tumours from normal tissue. The third is high in half of the tumours, which
    have the paper's rates of metastasis and death. No cluster follows `lymph_node`.
    """

    command = "cluster"
    cluster_sizes: tuple[int, int, int] = option(
        "Genes in each cluster.", default=(820, 686, 30), least=0, most=MOST_GENES // 3
    )
    n_samples: int = option("Samples.", default=111, least=2, most=MOST_SAMPLES)
    missing: float = option("The share of values that are missing.", default=0.01, least=0, most=1)

    def __post_init__(self) -> None:
        super().__post_init__()
        if not any(self.cluster_sizes):
            raise InputError("--cluster-sizes are all 0. Give some cluster genes.")


SIMULATORS: dict[str, type[Settings]] = {
    "differential": DifferentialSettings,
    "classify": ClassifySettings,
    "strong-sets": StrongSetsSettings,
    "network": NetworkSettings,
    "cluster": ClusterSettings,
    "osteogenesis": OsteogenesisSettings,
    "osteoblasts": OsteoblastsSettings,
}


def _check_fits(part: str, count: int, room: int) -> None:
    if count > room:
        raise InputError(
            f"{part} is {count:,}, but --n-genes is only {room:,}. Change one of them."
        )
