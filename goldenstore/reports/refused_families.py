"""Finds the families of edge cases that a kernel refuses altogether, and words the line of YAML that declares them."""

from collections import defaultdict
from collections.abc import Sequence

from goldenstore.model.edge_families import FAMILIES, families_of, split_edge_id
from goldenstore.model.result import Result


def refused_families(results: Sequence[Result]) -> dict[str, str]:
    """Returns, for each operator whose kernel refuses whole families, the `edges:` line that leaves them out.

    A family is refused if the kernel raises an error on every case of it that ran, although the cases that they were
    derived from pass. Wrong values and crashes are faults, and are never offered for leaving out.
    """
    # There may be millions of results, so only the ids of parents are kept.
    parents = {edge[0] for result in results if (edge := split_edge_id(result.id))}
    if not parents:
        return {}
    passing = {result.id for result in results if result.status == "passed" and result.id in parents}
    statuses: dict[str, dict[str, set[str]]] = defaultdict(lambda: defaultdict(set))
    for result in results:
        if (edge := split_edge_id(result.id)) and edge[0] in passing and result.status != "skipped":
            families = families_of(edge[1])
            # A case in several families, such as a long row with a NaN, does not say which of them was refused.
            for family in families if len(families) == 1 else ():
                statuses[result.op][family].add(result.status)
    refused = {op: [name for name in FAMILIES if seen.get(name) == {"error"}] for op, seen in statuses.items()}
    return {op: f"edges: {{skip: [{', '.join(names)}]}}" for op, names in refused.items() if names}
