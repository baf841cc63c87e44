"""The flags of `thermal`."""

from dataclasses import dataclass
from functools import partial

from insights import workloads
from insights.commands.run.options import WorkOptions
from insights.core.errors import UsageError
from insights.core.options import flag, number, several
from insights.core.text import plain
from insights.workloads.family import WORK

_thermal = partial(flag, group="thermal")


# fmt: off
@dataclass(frozen=True)
class ThermalOptions(workloads.flags(fixed_time=True), WorkOptions):  # type: ignore[misc]
    seconds: float | None = flag(
        None, "--seconds", type=number(0.01, 10**7), metavar="S", group=WORK, help="each phase's length (default: 300)")
    labels: tuple[str, ...] = _thermal(
        (), "--labels", type=several(plain), metavar="NAMES", help="names for the cards, such as top,middle,bottom")
    tolerance: float | None = _thermal(
        None, "--tolerance", type=number(0, 100), metavar="PERCENT", locates=True,
        help="how much slower a card may be than when cold, or than the same cards beside it (default: 5)")
    # fmt: on

    def require_consistent(self) -> None:
        super().require_consistent()
        plain_tiers = {name for name, tier in workloads.tiers().items() if tier.plain}
        if fixed := plain_tiers.intersection(self.tiers):
            raise UsageError(f"thermal runs for --seconds, which the {fixed.pop()} tier cannot. Leave out --tier.")
