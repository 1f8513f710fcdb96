"""Hidden sources: independent groups of mutually dependent coordinates."""

import itertools
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image, ImageDraw, ImageFont, ImageOps

from infoloop_sim.arrays import Array
from infoloop_sim.plant import Sampler

_CANVAS = 160


class Sources:
    """Independent subspaces side by side, each with zero mean and unit covariance. It is itself a `Sampler`."""

    def __init__(self, parts: Sequence[Sampler]) -> None:
        self._parts = [(part, *_whitening(part)) for part in parts]
        self.dims = [len(mean) for _, mean, _ in self._parts]
        edges = itertools.accumulate(self.dims, initial=0)
        self.groups = [list(range(start, end)) for start, end in itertools.pairwise(edges)]
        """The columns of each subspace."""

    def __call__(self, rng: np.random.Generator, count: int) -> Array:
        return np.hstack([(part(rng, count) - mean) @ whitener for part, mean, whitener in self._parts])


@cache
def geometric() -> Sources:
    """3D-geom: six wire forms in three dimensions, each uniform along its length."""
    turn = np.linspace(0, 2 * np.pi, 361)

    def curve(*coordinates: Array) -> Array:
        points = np.column_stack(coordinates)
        return np.stack([points[:-1], points[1:]], axis=1)

    def edges(corners: ArrayLike) -> Array:
        pairs = np.array(list(itertools.combinations(np.asarray(corners, dtype=float), 2)))
        lengths = np.linalg.norm(pairs[:, 0] - pairs[:, 1], axis=1)
        return pairs[np.isclose(lengths, lengths.min())]

    corners = np.array(list(itertools.product([-1, 1], repeat=3)))
    ring = curve(np.cos(turn), np.sin(turn), 0 * turn)
    cube, tetrahedron = edges(corners), edges(corners[corners.prod(axis=1) > 0])
    spring = curve(np.cos(4 * turn), np.sin(4 * turn), turn / np.pi)
    cross = np.stack([-np.eye(3), np.eye(3)], axis=1)
    gimbal = np.concatenate([np.roll(ring, shift, axis=2) for shift in range(3)])
    trefoil = curve(np.sin(turn) + 2 * np.sin(2 * turn), np.cos(turn) - 2 * np.cos(2 * turn), np.sin(3 * turn))
    return Sources([_wire(form) for form in (cube, spring, cross, gimbal, tetrahedron, trefoil)])


@cache
def letters(text: str = "ABCDEFGHIJ") -> Sources:
    """ABC: uniform on each letter. They have serifs, because a plain I is a rectangle: two independent coordinates."""
    from matplotlib.font_manager import findfont

    font = ImageFont.truetype(findfont("DejaVu Serif:bold"), 0.7 * _CANVAS)
    pictures = [Image.new("L", (_CANVAS, _CANVAS), "white") for _ in text]
    for picture, letter in zip(pictures, text, strict=True):
        ImageDraw.Draw(picture).text((_CANVAS / 2, _CANVAS / 2), letter, fill="black", font=font, anchor="mm")
    return Sources([_ink(picture) for picture in pictures])


@cache
def faces(count: int = 10) -> Sources:
    """Drawn stand-ins for the paper's cartoons of celebrities."""
    rng = np.random.default_rng(0)
    return Sources([_ink(_draw_face(rng)) for _ in range(count)])


def images(paths: Sequence[Path]) -> Sources:
    """A two-dimensional source for each image, whose density is the darkness of its pixels.

    Raises OSError for a file that is no image, and ValueError for a blank one.
    """
    parts = []
    for path in paths:
        with Image.open(path) as file:
            picture = ImageOps.exif_transpose(file).convert("RGBA")
        on_paper = Image.alpha_composite(Image.new("RGBA", picture.size, "white"), picture).convert("L")
        if np.ptp(np.asarray(on_paper)) == 0:
            raise ValueError(f"{path} is blank: a source needs dark pixels on a lighter ground")
        parts.append(_ink(on_paper))
    return Sources(parts)


@cache
def heavy_tailed(dims: tuple[int, ...] = (2, 2, 3, 3, 4, 4)) -> Sources:
    """Spherical Student t with 5 degrees of freedom: bursts that the coordinates of a subspace share."""

    def student(dim: int) -> Sampler:
        return lambda rng, count: rng.standard_normal((count, dim)) / np.sqrt(rng.chisquare(5, (count, 1)))

    return Sources([student(dim) for dim in dims])


DATABASES: dict[str, Callable[[], Sources]] = {
    "3d-geom": geometric,
    "abc": letters,
    "faces": faces,
    "heavy-tailed": heavy_tailed,
}


def _whitening(part: Sampler) -> tuple[Array, Array]:
    """The mean and the symmetric whitener, which keeps a picture upright, from a large fixed sample."""
    sample = part(np.random.default_rng(0), 50_000)
    values, vectors = np.linalg.eigh(np.atleast_2d(np.cov(sample.T)))
    return sample.mean(axis=0), vectors / np.sqrt(values) @ vectors.T


def _wire(segments: Array) -> Sampler:
    starts, spans = segments[:, 0], segments[:, 1] - segments[:, 0]
    lengths = np.linalg.norm(spans, axis=1)

    def draw(rng: np.random.Generator, count: int) -> Array:
        chosen = rng.choice(len(lengths), count, p=lengths / lengths.sum())
        return starts[chosen] + rng.random((count, 1)) * spans[chosen]

    return draw


def _ink(picture: Image.Image) -> Sampler:
    picture.thumbnail((4 * _CANVAS, 4 * _CANVAS))
    grey = np.asarray(picture, dtype=float)[::-1].T
    darkness = grey.max() - grey
    pixels, weights = np.argwhere(darkness), darkness[darkness > 0] / darkness.sum()
    return lambda rng, count: rng.choice(pixels, count, p=weights) + rng.random((count, 2))


def _draw_face(rng: np.random.Generator) -> Image.Image:
    picture = Image.new("L", (_CANVAS, _CANVAS), "white")
    pen = ImageDraw.Draw(picture)

    def box(x: float, y: float, width: float, height: float) -> list[float]:
        return [_CANVAS * (0.5 + edge) for edge in (x - width, y - height, x + width, y + height)]

    width, height, eye, apart, mouth = rng.uniform([0.3, 0.38, 0.03, 0.11, 0.1], [0.42, 0.46, 0.07, 0.17, 0.2])
    head = box(0, 0, width, height)
    pen.ellipse(head, outline="black", width=4)
    pen.chord(head, rng.uniform(205, 250), rng.uniform(290, 335), fill="black")
    spectacles = rng.random() < 0.4
    for side in (-apart, apart):
        pen.ellipse(box(side, -0.07, eye, eye), fill="black")
        if spectacles:
            pen.ellipse(box(side, -0.07, apart, 0.1), outline="black", width=3)
    pen.arc(box(0, 0.06, 0.04, 0.05), 0, 180, fill="black", width=3)
    (pen.chord if rng.random() < 0.4 else pen.arc)(box(0, 0.18, mouth, 0.12), 10, 170, fill="black", width=5)
    return picture
