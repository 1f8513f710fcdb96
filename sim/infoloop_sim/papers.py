"""The experiments behind figures 2 to 4 of Szabó and Lőrincz (2008), by their method and by ours."""

from dataclasses import dataclass, replace
from typing import Any

from infoloop_client import Client, InfoloopError
from infoloop_sim.arx_ipa import arx_ipa
from infoloop_sim.loop import Run, Separation, open_session, play, separate
from infoloop_sim.sources import DATABASES

METHODS = {"paper": ("paper", "jfd"), "infoloop": ("parameters", "likelihood")}
"""The objective of the session, and the method of the ISA job."""

# High orders at a large radius give signals that double precision cannot resolve, and the service says so.
_UNUSABLE_DATA = {"rank_deficient", "too_few_samples"}


@dataclass(frozen=True)
class Point:
    """One setting of the plant. The defaults are those of figure 3."""

    steps: int = 50_000
    bound: float = 0.2
    database: str = "3d-geom"
    ar_order: int = 3
    input_order: int = 3
    radius: float = 0.95

    def identify(self, client: Client, seed: int, method: str) -> tuple[Run, Separation]:
        """Close the loop and separate the sources. As in the paper, the orders and the subspaces' sizes are known."""
        objective, isa_method = METHODS[method]
        sources = DATABASES[self.database]()
        orders = {"ar_order": self.ar_order, "input_order": self.input_order}
        plant = arx_ipa(seed, sources=sources, radius=self.radius, bound=self.bound, **orders)
        fields: dict[str, Any] = {"design": {"objective": objective}, "stop": {"max_steps": self.steps}, "seed": seed}
        session = open_session(client, plant, **fields)
        return play(session, plant), separate(client, session, plant, method=isa_method, dims=sources.dims, **orders)

    def run(self, client: Client, seed: int) -> dict[str, float]:
        """The Amari index of each method on the same plant and noise; 1, the worst, where it gives no answer."""
        scores = dict.fromkeys(METHODS, 1.0)
        for method in METHODS:
            try:
                scores[method] = self.identify(client, seed, method)[1].amari_index
            except InfoloopError as error:
                if error.code not in _UNUSABLE_DATA:
                    raise
        return scores


@dataclass(frozen=True)
class Panel:
    """Curves of the Amari index against one field of `Point`."""

    title: str
    axis: str
    curves: dict[str, list[Point]]

    @property
    def points(self) -> list[Point]:
        return [point for curve in self.curves.values() for point in curve]


def panels(quick: bool) -> dict[str, list[Panel]]:
    """The panels of figures 2 and 4."""
    lengths = (2000, 5000, 10_000) if quick else (2000, 5000, 10_000, 20_000, 50_000, 100_000)
    bounds = (0.2, 20.0) if quick else (0.02, 0.2, 2.0, 20.0, 200.0)
    memories = (3, 5, 10, 20, 50)
    base = Point(steps=5000 if quick else 20_000)
    radii: dict[int, tuple[float, ...]]
    if quick:
        radii = {5: (0.85, 0.95), 10: (0.65, 0.8, 0.95), 20: (0.45, 0.7, 0.95), 50: (0.25, 0.5)}
    else:
        low = (0.25, 0.3, 0.45, 0.5, 0.65, 0.7)
        # At order 50 and a large radius, rounding the coefficients is enough to make the plant itself unstable.
        radii = dict.fromkeys((5, 10, 20), (*low, 0.8, 0.85, 0.9, 0.95)) | {50: low}

    def against_steps(**fields: Any) -> list[Point]:
        return [Point(steps=steps, **fields) for steps in lengths]

    by_bound = {f"δu = {bound:g}": against_steps(bound=bound) for bound in bounds}
    by_database = {database: against_steps(database=database) for database in ("3d-geom", "abc", "faces")}
    by_memory = {"I = 3": [replace(base, input_order=order) for order in memories]}
    by_order = {
        f"I = {order}": [replace(base, ar_order=order, input_order=1, radius=radius) for radius in values]
        for order, values in radii.items()
    }
    return {
        "figure-2": [Panel("(a) Size of the control", "steps", by_bound), Panel("(b) Database", "steps", by_database)],
        "figure-4": [
            Panel(f"(a) Memory of the control, T = {base.steps:,}", "input_order", by_memory),
            Panel(f"(b) AR order, J = 1, T = {base.steps:,}", "radius", by_order),
        ],
    }
