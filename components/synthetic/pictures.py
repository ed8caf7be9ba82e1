"""The photographs and colours that generated videos are made of."""

import random
from functools import cache
from importlib.resources import files

from PIL import Image, ImageOps

# What a question calls the picture: its file in scikit-image, and its credit as given there.
SUBJECTS = {
    "astronaut": ("astronaut.png", "NASA, public domain"),
    "brick wall": ("brick.png", "CC0Textures, CC0"),
    "cat": ("chelsea.png", "Stefan van der Walt, CC0"),
    "coffee cup": ("coffee.png", "Rachel Michetti, CC0"),
    "coins": ("coins.png", "Brooklyn Museum, no known copyright restrictions"),
    "galaxies": ("hubble_deep_field.jpg", "NASA, public domain"),
    "horse": ("horse.png", "Andreas Preuss, CC0"),
    "photographer": ("camera.png", "Lav Varshney, CC0"),
    "retina": ("retina.jpg", "Mikael Häggström, CC0"),
    "rocket": ("rocket.jpg", "SpaceX, public domain"),
}
FILLERS = {
    "clock": ("clock_motion.png", "Stefan van der Walt, public domain"),
    "grass": ("grass.png", "linolafett, CC0"),
    "gravel": ("gravel.png", "CC0Textures, CC0"),
    "handwriting": ("text.png", "Wikipedia, public domain"),
    "tissue": ("ihc.png", "CMMI, no known copyright restrictions"),
}
COLOURS = {
    "blue": (20, 60, 230),
    "green": (20, 170, 40),
    "orange": (255, 130, 0),
    "purple": (140, 30, 190),
    "red": (225, 15, 15),
    "yellow": (250, 235, 10),
}
PLAIN = "grey"
"""A border that has no colour."""
CREDITS = "Pictures from scikit-image's data folder.\n\n" + "".join(
    f"{file}: {credit}\n" for file, credit in (SUBJECTS | FILLERS).values()
)


@cache
def _photograph(name: str) -> Image.Image:
    file, _ = (SUBJECTS | FILLERS)[name]
    return Image.open(str(files("skimage.data") / file)).convert("RGB")


def bordered(
    name: str, colour: str, size: tuple[int, int], border: int, rng: random.Random
) -> Image.Image:
    """A random crop of a photograph, perhaps mirrored, inside a coloured border."""
    picture, inner = _photograph(name), (size[0] - 2 * border, size[1] - 2 * border)
    left, top, right, bottom = (rng.uniform(0, 0.1) for _ in range(4))
    width, height = picture.size
    box = (left * width, top * height, (1 - right) * width, (1 - bottom) * height)
    crop = picture.resize(inner, Image.Resampling.BICUBIC, box)
    if rng.random() < 0.5:
        crop = ImageOps.mirror(crop)
    return ImageOps.expand(crop, border, (128, 128, 128) if colour == PLAIN else COLOURS[colour])
