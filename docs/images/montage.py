"""Put pictures of one size in rows of up to four: python montage.py OUT.png "1 caption.png" ..."""

import sys
from pathlib import Path

from PIL import Image, ImageDraw

COLUMNS = 4


def main(output: str, *paths: str) -> None:
    width, height = Image.open(paths[0]).size
    columns = min(COLUMNS, len(paths))
    sheet = Image.new("RGB", (columns * width, len(paths) // columns * height))
    for number, path in enumerate(paths):
        row, column = divmod(number, columns)
        panel, caption = Image.open(path).convert("RGB"), Path(path).stem.partition(" ")[2]
        ImageDraw.Draw(panel).text((10, 6), caption, "white", font_size=16)
        sheet.paste(panel, (column * width, row * height))
    sheet.save(output, optimize=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
