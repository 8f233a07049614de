"""Tracks how much of one Ray resource, such as NPU cards, the cluster has left for a command."""

from typing import Any, NamedTuple

from goldenstore.errors import ClusterError


class Unfit(NamedTuple):
    """The outcome of a task whose cards are out of order.

    The task stays alive and holds them, so no other gets them.
    """

    node: str
    """Ray's id of the node that has the cards."""
    units: int
    reason: str


class Resource:
    """One Ray resource, `CPU`, `GPU` or `NPU`, with the cards that have been retired as out of order."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.retired: list[Unfit] = []

    def capacities(self) -> list[int]:
        """The usable amount on each live node that has any. Raises `ClusterError` if none has."""
        import ray

        amounts = {node["NodeID"]: int(node["Resources"].get(self.name, 0)) for node in ray.nodes() if node["Alive"]}
        if not any(amounts.values()):
            raise ClusterError(
                f"no live node of the Ray cluster has the resource {self.name}; `ray status` lists what there is"
                + ("" if self.name == "CPU" else ". --device cpu is a self-check that needs no card.")
            )
        for unfit in self.retired:
            amounts[unfit.node] = amounts.get(unfit.node, 0) - unfit.units
        if max(amounts.values()) <= 0:
            raise ClusterError(f"the Ray cluster has no sound {self.name} left. The last: {self.retired[-1].reason}")
        return [amount for amount in amounts.values() if amount > 0]

    def request(self, units: int) -> dict[str, Any]:
        """The Ray options of a task that needs this many units, all on one node."""
        if self.name == "CPU":
            return {"num_cpus": units}
        if self.name == "GPU":
            return {"num_cpus": 0, "num_gpus": units}
        return {"num_cpus": 0, "resources": {self.name: units}}
