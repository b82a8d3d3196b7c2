"""The pictures of a drawn lure. The display shows them, and the tracker erases the same ones from its frames."""

import base64
import io
import math
from pathlib import Path
from typing import Self

import numpy as np
from PIL import Image, ImageOps
from pydantic import Field, PositiveFloat, PositiveInt

from sim.config import LureLook
from tracking.common.errors import InputError
from tracking.common.settings import Settings

SIDE_PX = 256
TAIL_FRAMES = 16  # in one beat
MAX_PICTURE_PIXELS = 40_000_000
MAX_PICTURE_BYTES = 30_000_000
_GAMMA = 2.2  # of a screen
_TAIL_SWING = 0.11  # to either side, in lengths


class Sprites(Settings):
    """Square pictures of the lure facing right, with its position at their centre, over one beat of any tail."""

    png: str  # in base 64: all of them in a column, as RGBA
    frames: PositiveInt
    side_cm: PositiveFloat
    background: int = Field(ge=0, le=255)  # the grey level of the rest of the screen

    @classmethod
    def of(cls, look: LureLook, folder: Path) -> Self:
        """Draw this look. A picture is read from the study's `folder`."""
        if look.picture:
            frames, side = _picture(folder / look.picture, look.light)
        else:
            opacity, side = _fish() if look.shape == "fish" else _dot()
            frames = np.stack([np.full_like(opacity, float(look.light))] * 3 + [opacity], axis=-1)
        frames[..., :3] = _with_contrast(frames[..., :3], look.contrast)
        sheet = Image.fromarray((255 * np.vstack(list(frames))).round().astype(np.uint8))
        background = round(255 * float(_with_contrast(np.array(float(not look.light)), look.contrast)))
        return cls(png=encode_png(sheet), frames=len(frames), side_cm=side * look.size_cm, background=background)

    def differences(self, px_per_cm: float) -> np.ndarray:
        """How much lighter than the background each is, in grey levels: (frames, side, side), at about this scale."""
        side = max(round(self.side_cm * px_per_cm), 3)
        sheet = decode_png(self.png)
        grey = Image.new("L", sheet.size, self.background)
        grey.paste(sheet.convert("L"), mask=sheet)
        small = np.asarray(grey.resize((side, side * self.frames), Image.Resampling.BOX), np.float32)
        return small.reshape(self.frames, side, side) - self.background

    def frame(self, tail: float) -> int:
        """The number of the picture at this phase of the tail, in beats."""
        return math.floor(tail * self.frames + 0.5) % self.frames


def encode_png(image: Image.Image) -> str:
    file = io.BytesIO()
    image.save(file, "PNG")
    return base64.b64encode(file.getvalue()).decode()


def decode_png(text: str) -> Image.Image:
    return Image.open(io.BytesIO(base64.b64decode(text)), formats=["PNG"])


def _with_contrast(levels: np.ndarray, contrast: float) -> np.ndarray:
    """Levels from 0 to 1, raised so that black gives 1 - `contrast` of the light of white."""
    return (1 - contrast + contrast * levels**_GAMMA) ** (1 / _GAMMA)


def _grid(side: float) -> tuple[np.ndarray, np.ndarray]:
    """x and y of each pixel of a square of this side, from its centre."""
    along = ((np.arange(SIDE_PX) + 0.5) / SIDE_PX - 0.5) * side
    return along[None], along[:, None]


def _dot() -> tuple[np.ndarray, float]:
    """Opacities (1, side, side), and the side in diameters."""
    side = 1.1
    return ((0.5 - np.hypot(*_grid(side))) * SIDE_PX / side + 0.5).clip(0, 1)[None], side


def _fish() -> tuple[np.ndarray, float]:
    """Opacities (frames, side, side) of a fish from above, and the side in lengths. It is straight twice in a beat."""
    side = 1.3
    x, y = _grid(side)
    back = (0.397 - x).clip(0, 1)  # from the snout, which lies that far ahead of the centroid
    head = np.sqrt(1 - (1 - back / 0.2).clip(0) ** 2)
    trunk = 0.014 + 0.081 * np.cos(math.pi / 2 * ((back - 0.2) / 0.7).clip(0, 1)) ** 2
    fin = 0.034 * np.sin(math.pi * ((back - 0.82) / 0.18).clip(0, 1) ** 2)
    half_width = (head * trunk + fin) * (back < 1)
    swing = np.sin(math.tau * np.arange(TAIL_FRAMES) / TAIL_FRAMES)[:, None, None]
    midline = _TAIL_SWING * swing * ((back - 0.25).clip(0) / 0.75) ** 2
    return ((half_width - np.abs(y - midline)) * SIDE_PX / side + 0.5).clip(0, 1) * (half_width > 0), side


def _picture(path: Path, light: bool) -> tuple[np.ndarray, float]:
    """A user's picture as RGBA (1, side, side, 4), and the side in lengths of what stands out from the background."""
    image = _read(path)
    rgba = np.asarray(image) / 255
    weight = rgba[..., 3] * np.abs(rgba[..., :3] - (not light)).max(axis=2)
    rows, columns = np.nonzero(weight > 0.1)
    if not len(rows):
        colour = "black" if light else "white"
        raise InputError(f"{path} is all transparent or {colour}, like the background; check robot.look.light")
    x, y = (np.average(along + 0.5, weights=weight[rows, columns]) for along in (columns, rows))
    half = math.ceil(1.05 * max(np.abs(columns + 0.5 - x).max(), np.abs(rows + 0.5 - y).max()) + 1)
    square = image.crop((round(x) - half, round(y) - half, round(x) + half, round(y) + half))
    frames = np.asarray(square.resize((SIDE_PX, SIDE_PX), Image.Resampling.LANCZOS))[None] / 255
    return frames, 2 * half / (np.ptp(columns) + 1)


def _read(path: Path) -> Image.Image:
    """A PNG or JPEG as RGBA, upright and at most 1,024 pixels a side. Only its pixels ever reach the display."""
    too_large = InputError(f"{path} has over {MAX_PICTURE_PIXELS:,} pixels or {MAX_PICTURE_BYTES:,} bytes; shrink it")
    try:
        if path.stat().st_size > MAX_PICTURE_BYTES:
            raise too_large
        with Image.open(path, formats=["PNG", "JPEG"]) as file:
            if file.width * file.height > MAX_PICTURE_PIXELS:
                raise too_large
            image = ImageOps.exif_transpose(file)
    except Image.DecompressionBombError:
        raise too_large from None
    except FileNotFoundError:
        raise InputError(f"{path}: no such file; check robot.look.picture") from None
    except (OSError, SyntaxError):  # Pillow's word for a broken PNG
        raise InputError(f"{path} is not a whole PNG or JPEG; export the picture as a PNG") from None
    if image.mode.startswith("I"):  # 16-bit grey
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    image = image.convert("RGBA")
    image.thumbnail((1024, 1024))
    return image
