"""The machines of a data-parallel run."""

import os
from dataclasses import dataclass

from insights.errors import UsageError


@dataclass(frozen=True)
class Cluster:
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


def find_cluster(nodes: int, node: int, address: str | None, port: int) -> Cluster:
    if not all(name in os.environ for name in ("RANK", "WORLD_SIZE", "LOCAL_RANK", "MASTER_ADDR", "MASTER_PORT")):
        return Cluster(nodes, node, address if address and nodes > 1 else Cluster.address, port)
    if nodes > 1:
        raise UsageError("torchrun has already placed this rank. Give --nnodes to torchrun alone.")
    try:
        rank, ranks, local_rank = (int(os.environ[name]) for name in ("RANK", "WORLD_SIZE", "LOCAL_RANK"))
        local_ranks = int(os.environ.get("LOCAL_WORLD_SIZE", 1))
    except ValueError:
        raise UsageError("RANK, WORLD_SIZE and LOCAL_RANK must be numbers. Unset them, or use torchrun.") from None
    return Cluster(rank=rank, ranks=ranks, local_rank=local_rank, local_ranks=local_ranks)
