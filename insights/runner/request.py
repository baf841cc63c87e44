"""What the user asked for, checked as far as that is possible before any device is known."""

from dataclasses import dataclass, replace
from pathlib import Path

from insights.errors import UsageError
from insights.results.case import INPUTS, Cache, Input, Loading, Mode, Precision, Scaler, Tier
from insights.workloads import SCORE_MODEL, classic_images, names
from insights.workloads.suites import SUITES, Member


@dataclass(frozen=True)
class Cluster:
    """The machines of a data-parallel run."""

    nodes: int = 1
    node: int = 0
    address: str = "127.0.0.1"
    port: int = 29500
    # These are set when the user's own torchrun started this command, once for each rank.
    rank: int | None = None
    ranks: int = 1
    local_rank: int = 0
    local_ranks: int = 1

    @property
    def leads(self) -> bool:
        return self.node == 0 and not self.rank

    @property
    def decides_alone(self) -> bool:
        """No other command has to make the same decisions."""
        return self.nodes == 1 and self.ranks == 1


@dataclass(frozen=True)
class Request:
    """An empty list or None leaves the choice to the suite, or to the defaults."""

    models: tuple[str, ...] = ()
    batches: tuple[int | None, ...] = ()  # None is auto
    dtypes: tuple[Precision, ...] = ()
    modes: tuple[Mode, ...] = ()
    tiers: tuple[Tier, ...] = ("base",)
    input: Input | None = None
    suite: str | None = None
    gpus: tuple[int, ...] = ()
    all_gpus: bool = False
    scaler: Scaler = "auto"
    autotune: bool = False
    seconds: float | None = None
    size_mb: float | None = None
    epochs: int | None = None
    data: Loading | None = None
    cache: Cache = "none"
    pin_memory: bool = True
    diagnose: bool = True
    freeze: bool = False
    thermal: bool = False
    labels: tuple[str, ...] = ()
    cluster: Cluster = Cluster()

    @property
    def is_parallel(self) -> bool:
        several = self.all_gpus or len(self.gpus) > 1 or self.cluster.nodes > 1 or self.cluster.rank is not None
        return several and not self.thermal

    def require_consistent(self) -> None:
        classic, cluster = "classic" in self.tiers, self.cluster
        twice = next((gpu for gpu in self.gpus if self.gpus.count(gpu) > 1), None)
        conflicts = {
            f"-gpu names device {twice} twice. Name each once.": twice is not None,
            "-m and -s choose the classic tier, which uses synthetic data. With --data, give only -e.": (
                self.data and (classic or self.size_mb)
            ),
            "-s and -e belong to the classic tier. Add it to --tier, or use --seconds.": (
                not classic and (self.size_mb or (self.epochs and not self.data))
            ),
            "The classic tier only trains. Leave out --mode infer, or -m, -s and -e.": classic
            and "infer" in self.modes,
            "The classic tier keeps its data on the device. Leave out --cache host.": classic and self.cache == "host",
            f"-s {self.size_mb} holds no whole image. Give at least 0.012.": (
                self.size_mb and not classic_images(self.size_mb)
            ),
            "thermal runs for --seconds. Leave out -m, -s and -e.": self.thermal and (classic or self.epochs),
            "thermal measures one machine. Start it on each, without torchrun or --nnodes.": (
                self.thermal and not cluster.decides_alone
            ),
            "--data measures one device. Give -gpu one number, without torchrun.": self.data and self.is_parallel,
            "Machines could find different batches. Give -bs a number.": (
                None in self.batches and not cluster.decides_alone
            ),
            "GradScaler cannot unscale FP16 weights. Use -dt FP16, or leave out --scaler on.": (
                self.scaler == "on" and "FP16-PURE" in self.dtypes
            ),
            f"--node-rank {cluster.node} needs --nnodes above it.": cluster.node >= cluster.nodes,
        }
        for message, holds in conflicts.items():
            if holds:
                raise UsageError(message)

    def entries(self) -> tuple[list[Member], dict[str, Path]]:
        """The models with their inputs, and the files of those that are the user's."""
        listed = list(SUITES[self.suite].entries) if self.suite else [Member(SCORE_MODEL)]
        if self.input:
            listed = [entry for entry in listed if entry.input == self.input] or [
                replace(entry, input=self.input) for entry in listed
            ]
        entries: list[Member] = []
        sources: dict[str, Path] = {}
        for entry in _narrowed(listed, self.models):
            model, path = names.resolve(entry.model, standard=bool(entry.input or self.data))
            if path and sources.setdefault(model, path) != path:
                raise UsageError(f"Two model files are both called {path.name}. Rename one.")
            if path and self.input:
                raise UsageError(f"{model} brings its own example input. Leave out --input.")
            if model == "cnn" and entry.input and INPUTS[entry.input][0] != 32:
                raise UsageError("cnn takes only 32 px images. Use --input cifar10 or cifar100.")
            entries.append(replace(entry, model=model, input=None if path else entry.input))
        return list(dict.fromkeys(entries)), sources


def _narrowed(listed: list[Member], models: tuple[str, ...]) -> list[Member]:
    """The listed entries for these models. A model that is not listed is run like the first that is."""
    entries = []
    for typed in models:
        entries += [entry for entry in listed if names.is_same(typed, entry.model)] or [replace(listed[0], model=typed)]
    return entries or listed
