"""An upright image at its own size and depth, and how to get one from Pillow or an array."""

import sys
from dataclasses import dataclass
from typing import IO

import numpy as np
from PIL import ExifTags, Image, ImageFile

from barlow.images.decoding.levels import usual_white

MAX_PIXELS = 120_000_000
_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_OTHER_ORDER = {"B": "L", "L": "B", "N": "B" if sys.byteorder == "little" else "L"}


@dataclass(frozen=True)
class Picture:
    colour: Image.Image | np.ndarray  # an array (height, width, 1 or 3) if it is not of 8 bits
    alpha: np.ndarray | None = None  # uint8 (height, width)
    profile: bytes | None = None


def check_size(width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise Image.DecompressionBombError


def upright(image: Image.Image) -> Image.Image:
    """Unlike `ImageOps.exif_transpose`, this does not rewrite the tags, which odd ones break."""
    image.load()
    try:
        turn = _TURNS.get(image.getexif().get(ExifTags.Base.Orientation, 1))
    except Exception:  # damaged tags raise many types, and the pixels are sound
        turn = None
    return image if turn is None else image.transpose(turn)


def is_deep(image: Image.Image) -> bool:
    return image.mode == "F" or image.mode.startswith("I")


def from_image(image: Image.Image) -> Picture:
    image = upright(image)
    profile = image.info.get("icc_profile")
    if is_deep(image):
        return from_bands(np.asarray(image)[..., None], profile, image.info.get("transparency"))
    if not image.has_transparency_data:
        return Picture(image, None, profile)
    image = image.convert("LA" if image.mode in ("1", "L", "LA", "La") else "RGBA")
    return Picture(image.convert(image.mode[:-1]), np.asarray(image.getchannel("A")), profile)


def from_bands(bands: np.ndarray, profile: bytes | None = None, clear: object = None) -> Picture:
    """For (height, width, 1 to 4): grey or RGB, then perhaps alpha. `clear` is a hidden colour."""
    count = 1 if bands.shape[2] < 3 else 3
    colour, alpha = bands[..., :count], None
    if bands.shape[2] > count:
        alpha = bands[..., count]
        if alpha.dtype != np.uint8:
            alpha = np.nan_to_num(alpha.astype(np.float64), posinf=0).clip(0)
            opaque = usual_white(alpha.max()) or alpha.max()
            alpha = np.ceil(alpha * 255 / opaque).astype(np.uint8)  # only zero is fully clear
    elif clear is not None:
        alpha = (colour != clear).any(2) * np.uint8(255)
    if colour.dtype == np.uint8:
        return Picture(to_image(colour), alpha, profile)
    return Picture(colour, alpha, profile)


def to_image(values: np.ndarray) -> Image.Image:
    return Image.fromarray(values[..., 0] if values.shape[2:] == (1,) else values)


def sixteen_bit_colour(image: ImageFile.ImageFile, file: IO[bytes]) -> np.ndarray | None:
    """uint16 (height, width, bands) for a file, not yet loaded, that Pillow would cut to 8 bits."""
    if image.format not in ("PNG", "TIFF", "PPM") or image.mode not in ("RGB", "RGBA"):
        return None
    codec, _, offset, arguments = image.tile[0]
    layout, *rest = arguments if isinstance(arguments, tuple) else (arguments,)
    if codec == "ppm" and rest[0] > 255:
        file.seek(offset)
        values = np.frombuffer(file.read(6 * image.width * image.height), ">u2")
        scaled = np.rint(values * (65535 / rest[0]))  # as Pillow scales grey files
        return np.asarray(scaled, np.uint16).reshape(image.height, image.width, 3)
    if not isinstance(layout, str) or ";16" not in layout:
        return None

    # Pillow keeps each value's high byte. Told the opposite byte order, it keeps the low one.
    def unpacked(layout: str) -> np.ndarray:
        again = Image.open(file, formats=[str(image.format)])
        again.tile = [
            tile._replace(args=(layout, *rest) if rest else layout) for tile in again.tile
        ]
        return np.asarray(upright(again), np.uint16)

    if layout == "LA;16B":
        both = unpacked("RGBA")
        return np.asarray(both[..., ::2] << 8 | both[..., 1::2])
    layout = layout.replace("a", "A")  # undoing premultiplication would mix up the bytes
    return np.asarray(unpacked(layout) << 8 | unpacked(layout[:-1] + _OTHER_ORDER[layout[-1]]))
