"""A contact sheet: frames side by side, each with its label."""

import math
from collections.abc import Iterable, Sequence

from PIL import Image, ImageDraw, ImageFont, ImageOps

_LONGEST_SIDE = 400
_LABEL_HEIGHT = 30
_GAP = 8


def contact_sheet(pictures: Iterable[Image.Image], labels: Sequence[str]) -> Image.Image:
    # Past 64 frames the cells shrink, so that the sheet stays a size that viewers open.
    side = min(_LONGEST_SIDE, max(round(8 * _LONGEST_SIDE / math.sqrt(len(labels))), 96))
    cells = [ImageOps.contain(picture, (side, side)) for picture in pictures]
    columns = max(min(len(cells), 4), math.ceil(math.sqrt(len(cells))))
    width = max(96, *(cell.width for cell in cells)) + _GAP
    height = max(cell.height for cell in cells) + _LABEL_HEIGHT + _GAP
    size = (columns * width + _GAP, math.ceil(len(cells) / columns) * height + _GAP)
    sheet = Image.new("RGB", size, "#1c1c1e")
    draw, font = ImageDraw.Draw(sheet), ImageFont.load_default(18)
    for number, (cell, label) in enumerate(zip(cells, labels, strict=True)):
        left, top = number % columns * width + _GAP, number // columns * height + _GAP
        sheet.paste(cell, (left, top))
        draw.text((left, top + cell.height + 4), label, "white", font)
    return sheet
