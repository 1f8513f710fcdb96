"""The random plant of Szabó and Lőrincz (2008): a hidden ARX process driven by independent subspaces."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from infoloop_sim.arrays import Array
from infoloop_sim.plant import Plant
from infoloop_sim.sources import Sources, geometric


@dataclass(eq=False, kw_only=True)
class ArxIpaPlant(Plant):
    """A plant whose C is the mixing matrix, and whose process noise is the sources."""

    process_noise: Sources

    @property
    def groups(self) -> list[list[int]]:
        """The columns of C that belong to each subspace."""
        return self.process_noise.groups

    def spec(self, *, limits: bool = True, **fields: Any) -> dict[str, Any]:
        """As in the paper, the orders are known."""
        orders = {"ar_order": len(self.F), "input_order": len(self.B)}
        return super().spec(limits=limits, **{"model": orders} | fields)


def arx_ipa(
    seed: int = 0,
    *,
    sources: Sources | None = None,
    ar_order: int = 3,
    input_order: int = 3,
    radius: float = 0.95,
    bound: float = 0.2,
    inputs: int | None = None,
) -> ArxIpaPlant:
    """Equation (6): I - sum_i F_i z^(i+1) = prod_i (I - radius O_i z), with random orthogonal O_i.

    B is standard Gaussian, the mixing is orthogonal, and |u| <= bound. The defaults are the paper's headline run:
    3D-geom sources, and as many inputs as outputs.
    """
    rng = np.random.default_rng(seed)
    sources = sources or geometric()
    size = sum(sources.dims)
    inputs = inputs or size
    polynomial = np.zeros((ar_order + 1, size, size))
    polynomial[0] = np.eye(size)
    for _ in range(ar_order):
        polynomial[1:] -= radius * polynomial[:-1] @ _orthogonal(rng, size)
    return ArxIpaPlant(
        name="arx-ipa",
        inputs=[{"name": f"u{i + 1}", "min": -bound, "max": bound} for i in range(inputs)],
        outputs=[{"name": f"x{i + 1}"} for i in range(size)],
        F=-polynomial[1:],
        B=rng.standard_normal((input_order, size, inputs)),
        C=_orthogonal(rng, size),
        process_noise=sources,
        seed=seed,
    )


def _orthogonal(rng: np.random.Generator, size: int) -> Array:
    """Uniform over the orthogonal group: the polar factor of a Gaussian matrix."""
    left, _, right = np.linalg.svd(rng.standard_normal((size, size)))
    return left @ right
