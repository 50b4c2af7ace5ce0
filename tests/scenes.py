"""Seeded pictures with no noise at all, in which an estimator may think that it sees some."""

import io

import numpy as np
from PIL import Image, ImageDraw, ImageFont
from scipy.ndimage import gaussian_filter
from scipy.spatial import KDTree


def star_field(rng, side=256, density=0.05, width=0.8, power=1.3, faintest=80):
    """Stars with a power law of fluxes, on a sky of 500."""
    spikes, count = np.zeros((side, side)), int(density * side**2)
    np.add.at(spikes, tuple(rng.integers(0, side, (2, count))), faintest * (1 + rng.pareto(power, count)))
    return 500 + gaussian_filter(spikes, width)


def puncta(rng, side=256, width=1.3):
    """Separate round spots at fractional positions, each with a norm of 1; and their centres."""
    grid = np.arange(16, side - 15, 24)
    centres = np.stack(np.meshgrid(grid, grid), -1).reshape(-1, 2) + rng.uniform(-3, 3, (len(grid) ** 2, 2))
    down, across = np.exp(-(((np.arange(side) - centres.T[..., None]) / width) ** 2) / 2)
    return np.einsum("py,px->yx", down, across) / (width * np.pi**0.5), centres


def page(rng, side=256, size=14):
    """Black anti-aliased print on white."""
    sheet = Image.new("L", (side, side), 255)
    for top in range(6, side - size, size + 3):
        words = " ".join(bytes(rng.integers(97, 123, n, np.uint8)).decode() for n in rng.integers(2, 9, 20))
        ImageDraw.Draw(sheet).text((6, top), words, fill=0, font=ImageFont.load_default(size))
    return np.array(sheet)


def drawing(rng, side=256, lines=60):
    """Lines one pixel wide, in all directions."""
    sheet = Image.new("L", (side, side), 0)
    for ends in rng.integers(0, side, (lines, 4)):
        ImageDraw.Draw(sheet).line(ends.tolist(), int(rng.integers(60, 256)))
    return np.array(sheet)


def labels(rng, side=256, area=30, classes=None):
    """Cells of this mean area, each with a number of its own, or with one of a few classes."""
    seeds = rng.uniform(0, side, (side**2 // area, 2))
    numbers = KDTree(seeds).query(np.indices((side, side)).reshape(2, -1).T)[1].reshape(side, side)
    return (numbers if classes is None else numbers % classes).astype(np.uint16)


def dead_leaves(rng, side=256, channels=1, smallest=1.0, blur=0.5):
    """Overlapping discs with a power law of sizes: texture with no flat area, like fields seen from above."""
    sheet = Image.new("RGB", (2 * side, 2 * side), "grey")
    count = int(side**2 / smallest**2 / 2)
    radii = np.minimum(2 * smallest * (1 + rng.pareto(2, count)), side / 8)
    colours = (rng.uniform(40, 215, (count, 1)) + rng.normal(0, 10, (count, 3))).astype(int)
    draw = ImageDraw.Draw(sheet)
    for (y, x), radius, colour in zip(rng.uniform(0, 2 * side, (count, 2)), radii, colours, strict=True):
        draw.ellipse((x - radius, y - radius, x + radius, y + radius), tuple(colour))
    picture = gaussian_filter(np.array(sheet, float), (2 * blur, 2 * blur, 0))[::2, ::2]
    return picture if channels == 3 else picture[..., 1]


def enlarged(picture, factor, side):
    """The middle of a picture at several times its size: as soft as a crop from a camera with many pixels."""
    height, width = picture.shape[:2]
    half = side / factor / 2
    box = (width / 2 - half, height / 2 - half, width / 2 + half, height / 2 + half)
    return np.array(Image.fromarray(picture).resize((side, side), Image.Resampling.LANCZOS, box))


def as_jpeg(picture, quality, subsampling="4:2:0"):
    Image.fromarray(picture).save(file := io.BytesIO(), "JPEG", quality=quality, subsampling=subsampling)
    return np.asarray(Image.open(file))
