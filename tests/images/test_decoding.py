import io
import json
import struct
import subprocess
import sys
import zlib
from dataclasses import asdict

import numpy as np
import pillow_heif
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageCms, ImageOps

from barlow.images.decoding import (
    NEEDS_LEVELS,
    Decoding,
    batches,
    decode,
    decode_all,
    fit_decoding,
)

RAMP = np.add.outer(np.arange(32) * 3, np.arange(32) * 5).astype(np.uint8)
PICTURE = np.stack([RAMP, RAMP.T, 255 - RAMP], axis=2)
NOISE = np.random.default_rng(0).integers(0, 256, (45, 70, 4), np.uint8)
DISC = np.hypot(*(np.indices((32, 32)) - 15.5)) < 10
PLAIN, OLD = Decoding(32), Decoding(32, version=1)


def encoded(image, kind="PNG", **options):
    file = io.BytesIO()
    (Image.fromarray(image) if isinstance(image, np.ndarray) else image).save(file, kind, **options)
    return file.getvalue()


def tiff(*pages, byteorder=None, **options):
    file = io.BytesIO()
    with tifffile.TiffWriter(file, byteorder=byteorder) as writer:
        for page in pages:
            writer.write(page, metadata=None, **options)
    return file.getvalue()


def lzw_tiff(values, **options):
    """Only literal codes, with the table cleared before they would need a tenth bit."""
    data = values.astype(values.dtype.newbyteorder(options.get("byteorder", "<"))).tobytes()
    codes = [code for at in range(0, len(data), 200) for code in (256, *data[at : at + 200])]
    strip = np.packbits([int(bit) for code in (*codes, 257) for bit in f"{code:09b}"]).tobytes()
    options |= {"shape": values.shape, "dtype": values.dtype, "compression": "zlib"}
    file = io.BytesIO(tiff(iter([strip]), **options))
    with tifffile.TiffFile(file) as written:
        written.pages[0].tags["Compression"].overwrite(5)
    return file.getvalue()


def deep_png(values):
    def chunk(body):
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    height, width, bands = values.shape
    header = struct.pack(">IIBB3x", width, height, 16, {2: 4, 3: 2, 4: 6}[bands])
    rows = zlib.compress(b"".join(b"\0" + row.astype(">u2").tobytes() for row in values))
    return b"\x89PNG\r\n\x1a\n" + b"".join(map(chunk, (b"IHDR" + header, b"IDAT" + rows, b"IEND")))


def difference(source, expected, decoding=PLAIN):
    return np.abs(decode(source, decoding).astype(int) - np.atleast_3d(expected))


def fitted(*sources):
    return fit_decoding(PLAIN, [(source, 0) for source in sources])


def refusal(source, decoding=PLAIN):
    [reason] = decode_all([(source, 0)], decoding)
    assert isinstance(reason, str)
    return reason


# Shape and format


def test_the_whole_frame_is_used():
    wide = np.zeros((32, 128), np.uint8)
    wide[:, :16], wide[:, -16:] = 100, 200
    assert decode(wide, PLAIN)[16, [1, 16, 30], 0].tolist() == [100, 0, 200]
    assert not decode(wide, OLD).any()


@given(st.integers(1, 300), st.integers(1, 300), st.integers(32, 224), st.sampled_from([1, 2]))
def test_any_shape_becomes_a_square(height, width, size, version):
    pixels = decode(encoded(np.full((height, width), 77, np.uint8)), Decoding(size, version))
    np.testing.assert_array_equal(pixels, np.full((size, size, 3), 77))


@pytest.mark.parametrize(
    ("mode", "kind"),
    [
        ("CMYK", "JPEG"),
        ("CMYK", "TIFF"),
        ("P", "PNG"),
        ("P", "GIF"),
        ("P", "TIFF"),
        *(("RGB", kind) for kind in ("WEBP", "BMP", "AVIF", "JPEG2000", "PPM", "TGA", "ICO")),
    ],
)
def test_other_modes_and_formats_match_rgb(mode, kind):
    image = Image.fromarray(PICTURE)
    content = encoded(image.quantize() if mode == "P" else image.convert(mode), kind)
    assert difference(content, PICTURE).mean() < 4


@pytest.mark.parametrize("deep", [False, True])
def test_heic_loads_upright(deep, tmp_path):
    stored, exif = np.rot90(PICTURE), Image.Exif()
    exif[0x0112] = 6
    content = (stored.astype("<u2") * 257 if deep else stored).tobytes()
    heif = pillow_heif.from_bytes("RGB;16" if deep else "RGB", (32, 32), content)
    heif.save(path := tmp_path / "photo.heic", quality=95, exif=exif.tobytes())
    assert difference(path, PICTURE).mean() < 4
    assert "damaged" in refusal(path.read_bytes()[:60])


def test_a_jpeg_needs_no_slow_imports(tmp_path):
    (path := tmp_path / "photo.jpg").write_bytes(encoded(PICTURE, "JPEG"))
    script = (
        "import sys, barlow.images.groups; from barlow.images.decoding import *;"
        "decode(sys.argv[1], Decoding(32));"
        "sys.exit(len({'torch', 'tifffile', 'pillow_heif', 'scipy', 'joblib'} & {*sys.modules}))"
    )
    subprocess.run([sys.executable, "-c", script, path], check=True)


@pytest.mark.parametrize(
    ("source", "words"),
    [
        (b"P5 12000 11000 255 ", "120 megapixels"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 9\n", "git lfs pull"),
        (b"", "damaged"),
        (b"II*\0\xff\xff\0\0", "damaged"),
        (encoded(NOISE[..., :3], "JPEG")[:900], "truncated"),
        (tiff(np.zeros((8, 8, 13), "u2"), photometric=1, planarconfig=1), "13 bands"),
        (tiff(np.zeros((5, 8, 8), "u1"), photometric=2, planarconfig=2), "5 bands"),
        (tiff(np.zeros((8, 8, 2), "f4"), photometric=1, planarconfig=1), "2 bands"),
        (np.zeros((3, 32, 32), np.float32), "1, 3 or 4 bands"),
        (np.zeros((32, 32), complex), "complex"),
        (tiff(RAMP, RAMP.T, RAMP), "3 pages"),
        (tiff(RAMP, RAMP[:30, :28]), "2 pages"),
        *(
            (
                encoded(RAMP, kind, save_all=True, append_images=[Image.fromarray(~RAMP)]),
                "animation",
            )
            for kind in ("GIF", "PNG", "WEBP")
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refusals_name_the_cause(source, words):
    assert words in refusal(source)


def test_previews_are_not_further_pictures():
    for pages in ((PICTURE, PICTURE[::2, ::2], PICTURE[::4, ::4]), (PICTURE[::4, ::4], PICTURE)):
        assert difference(tiff(*pages), PICTURE).max() == 0
    phone = encoded(PICTURE, "MPO", save_all=True, append_images=[Image.fromarray(~PICTURE)])
    assert difference(phone, PICTURE).mean() < 4


def test_parallel_decoding_keeps_the_order(monkeypatch):
    monkeypatch.setattr(batches, "_BATCH_IMAGES", 3)
    sources = [(encoded(np.full((4, 4), level, np.uint8)), 0) for level in range(20)]
    deep = encoded(RAMP.astype("u2") * 16), 0
    *good, bad, waiting = decode_all([*sources, (b"text", 0), deep], PLAIN)
    assert [pixels[0, 0, 0] for pixels in good] == list(range(20))
    assert "unsupported" in bad
    assert waiting == NEEDS_LEVELS
    assert fit_decoding(PLAIN, [*sources, (b"text", 0), deep]).white == 4095


# Orientation

# What a camera stores for each EXIF orientation of an upright picture.
STORED = [
    lambda a: a,
    np.fliplr,
    lambda a: np.rot90(a, 2),
    np.flipud,
    lambda a: a.transpose(1, 0, 2),
    np.rot90,
    lambda a: np.rot90(a, 2).transpose(1, 0, 2),
    lambda a: np.rot90(a, -1),
]


@pytest.mark.parametrize("orientation", range(1, 9))
def test_every_orientation_loads_upright(orientation):
    upright, exif = np.pad(PICTURE, ((8, 8), (0, 0), (0, 0)), "edge"), Image.Exif()
    exif[0x0112] = orientation
    stored = STORED[orientation - 1](upright)
    content, tags = encoded(stored, exif=exif), [(0x0112, "H", 1, orientation)]
    assert difference(content, PICTURE, OLD).max() == 0
    expected = np.asarray(Image.fromarray(upright).resize((32, 32), Image.Resampling.BICUBIC))
    for source in (
        content,
        Image.open(io.BytesIO(content)),
        tiff(stored, extratags=tags),
        tiff(stored.astype("u2") * 257, extratags=tags),
        lzw_tiff(stored.astype("u2") * 257, extratags=tags),
    ):
        assert difference(source, expected).max() == 0


@given(st.sampled_from([270, 282, 296, 306, 34665]), st.integers(0, 13), st.integers(0, 3))
def test_odd_tags_do_not_hide_the_orientation(tag, kind, count):
    entries = struct.pack("<HHIIHHII", 274, 3, 1, 6, tag, kind, count, 38)
    exif = b"Exif\0\0II*\0\x08\0\0\0\2\0" + entries + bytes(4) + b"7" * 24
    content = encoded(np.rot90(PICTURE), "JPEG", exif=exif, xmp=b"\xff\xfe")
    assert difference(content, PICTURE).mean() < 4


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP"])
def test_unreadable_tags_are_ignored(kind):
    assert difference(encoded(PICTURE, kind, exif=b"Exif\0\0rubbish!!"), PICTURE).mean() < 4


# More than 8 bits

GREY_WRITERS = {
    "png": encoded,
    "pgm": lambda values: encoded(values, "PPM"),
    "tiff": tiff,
    "big-endian": lambda values: tiff(values, byteorder=">", compression="zlib"),
    "lzw": lzw_tiff,
    "signed": lambda values: tiff(values.astype("i4")),
    "big-endian signed lzw": lambda values: lzw_tiff(values.astype("i4"), byteorder=">"),
    "big-endian unsigned lzw": lambda values: lzw_tiff(values.astype("u4"), byteorder=">"),
    "big-endian float lzw": lambda values: lzw_tiff(values.astype("f4"), byteorder=">"),
    "array": lambda values: values,
    "image": Image.fromarray,
}
COLOUR_WRITERS = {
    "png": deep_png,
    "png with alpha": lambda values: deep_png(np.dstack([values, np.full((32, 32), 65535)])),
    "ppm": lambda values: b"P6 32 32 65535 " + values.astype(">u2").tobytes(),
    "tiff": tiff,
    "planar": lambda values: tiff(values.transpose(2, 0, 1), photometric=2, planarconfig=2),
    "bands": lambda values: tiff(values, photometric=1, planarconfig=1),
    "lzw": lzw_tiff,
    "big-endian lzw": lambda values: lzw_tiff(values, byteorder=">"),
    "float": lambda values: tiff(values.astype("f8"), photometric=2),
    "array": lambda values: values,
}


@pytest.mark.parametrize("bits", [10, 12, 16])
@pytest.mark.parametrize(
    ("twin", "write"),
    [pytest.param(RAMP, write, id=f"grey {name}") for name, write in GREY_WRITERS.items()]
    + [pytest.param(PICTURE, write, id=name) for name, write in COLOUR_WRITERS.items()],
)
def test_deep_images_match_their_eight_bit_twins(twin, write, bits):
    source = write((twin / 255 * (2**bits - 1)).round().astype(np.uint16))
    assert refusal(source) == NEEDS_LEVELS
    assert difference(source, twin, fitted(source)).max() == 0
    [guessed] = decode_all([(source, 0)], PLAIN, guess_levels=True)
    assert (guessed == np.atleast_3d(twin)).all()


def test_other_deep_layouts():
    grey = RAMP.astype("u2") * 257
    assert difference(tiff(~grey, photometric=0), RAMP).max() == 0
    assert difference(tiff(RAMP.astype("f4") / 255), RAMP).max() == 0
    assert difference(deep_png(np.dstack([grey // 16, DISC * 65535])), RAMP)[DISC].max() <= 1
    assert difference(DISC, DISC * 255).max() == 0
    hidden = encoded(np.where(DISC, 0, 999).astype("u2"), transparency=999)
    assert difference(hidden, ~DISC * 255, Decoding(32, 2, 0, 65535)).max() == 0


@given(st.floats(-1e3, 1e3), st.floats(-6, 6), st.integers(0, 99))
def test_any_range_keeps_its_contrast_and_its_order_of_brightness(offset, exponent, seed):
    images = [(RAMP / 248 + lift + offset) * 10**exponent for lift in (0, 0.5, 1)]
    decoding = fitted(*images)
    assert decoding == fitted(*np.random.default_rng(seed).permutation(images))
    assert decoding == Decoding(**json.loads(json.dumps(asdict(decoding))))
    dark, middle, bright = (decode(image, decoding).astype(int) for image in images)
    assert min(np.ptp(each) for each in (dark, middle, bright)) > 45
    assert min((middle - dark).mean(), (bright - middle).mean()) > 22


def test_hot_pixels_and_a_stray_image_do_not_move_the_levels():
    random = np.random.default_rng(0)
    images = (random.integers(900, 940, (30, 32, 32)) + 200 * DISC).astype(np.uint16)
    decoding = fitted(*images)
    assert decoding == fitted(*images[:20])
    pixels = decode(images[0], decoding)
    assert pixels[DISC].mean() - pixels[~DISC].mean() > 120
    images[:, 3, 4], images[:, 20, 7], images[:, 9, 9], images[5] = 65535, 65535, 0, 60000
    assert fitted(*images) == decoding
    assert decode(images[0], decoding)[3, 4, 0] == 255


def test_small_objects_keep_their_brightness():
    images = np.random.default_rng(0).integers(100, 110, (2, 256, 256), np.uint16)
    images[:, 50:53, 50:53] = [[[700]], [[1400]]]
    decoding = fit_decoding(Decoding(256), [(image, 0) for image in images])
    faint, bright = (decode(image, decoding)[51, 51, 0] for image in images)
    assert faint / bright == pytest.approx(0.5, abs=0.05)


def test_missing_values_are_black_and_do_not_count():
    marked = tiff(np.where(DISC, RAMP, -9999.0).astype("f4"), extratags=[(42113, "s", 0, "-9999")])
    for source in (np.where(DISC, RAMP, np.nan), np.where(DISC, RAMP, -3e38), marked):
        assert difference(source, RAMP * DISC, fitted(source, RAMP * 1.0)).max() == 0


@pytest.mark.parametrize("value", [0, 0.5, -3, 1e9, np.nan])
def test_constant_images_have_levels(value):
    decoding = fitted(image := np.full((8, 8), value, np.float32))
    assert decoding.black < decoding.white
    assert np.ptp(decode(image, decoding)) == 0


def test_eight_bit_images_neither_give_nor_take_levels():
    assert fitted(PICTURE, encoded(RAMP), b"text") == PLAIN
    assert difference(encoded(RAMP), RAMP, Decoding(32, 2, 100, 150)).max() == 0


# Transparency and a fourth band


@given(st.integers(0, 255))
def test_hidden_pixels_become_white(hidden):
    drawing = np.full((32, 32, 4), (hidden, hidden, hidden, 0), np.uint8)
    drawing[10] = (0, 0, 0, 255)
    assert difference(encoded(drawing), 255 - drawing[..., 3:]).max() == 0


@given(st.tuples(*[st.integers(0, 255)] * 3), st.sampled_from(["PNG", "TIFF"]))
def test_a_drawing_of_any_colour_stays_visible(ink, kind):
    drawing = np.where(
        DISC[..., None], np.uint8((*ink, 255)), NOISE[:32, :32] * np.uint8([1, 1, 1, 0])
    )
    pixels = decode(encoded(drawing, kind), PLAIN).astype(int)
    assert (pixels[DISC] == ink).all()
    assert (pixels[~DISC] == pixels[0, 0]).all()
    assert np.abs(pixels[0, 0] - ink).max() >= 40


def test_white_beside_black_and_soft_drawings_stay_visible():
    halves = np.dstack([np.tile(np.repeat([0, 255], 16), (32, 1))] * 3 + [DISC * 255]).astype("u1")
    assert decode(halves, PLAIN)[16, [0, 10, 20], 0].tolist() == [128, 0, 255]
    glow = np.dstack([np.full((32, 32, 3), 255, np.uint8), RAMP])
    for source in (glow, encoded(glow, "TIFF"), encoded(Image.fromarray(glow).convert("LA"))):
        assert difference(source, RAMP).max() == 0


@pytest.mark.parametrize("infrared", [np.full((32, 32), 9, np.uint8), RAMP // 2 + 1])
def test_a_fourth_band_that_is_not_alpha_is_left_out(infrared):
    bands = np.dstack([PICTURE, infrared])
    for values in (bands, bands.astype("u2") * 257):
        for meaning in ("unspecified", "unassalpha"):
            source = tiff(values, photometric="rgb", extrasamples=[meaning])
            assert difference(source, PICTURE).max() == 0
    for source in (bands, encoded(bands), encoded(np.dstack([PICTURE, 0 * RAMP]), "TIFF")):
        assert difference(source, PICTURE).max() == 0


# Colour profiles

SRGB = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()


def linear_profile():
    """sRGB's primaries, with the curve (a x + b) ^ g from 0 on made the identity."""
    start = SRGB.index(b"para") + 12
    return SRGB[:start] + struct.pack(">5i", 1 << 16, 1 << 16, 0, 0, 0) + SRGB[start + 20 :]


@pytest.mark.parametrize("kind", ["PNG", "TIFF", "WEBP"])
def test_profiles_are_converted_to_srgb(kind):
    light = PICTURE / 255
    expected = 255 * np.where(light < 0.0031308, 12.92 * light, 1.055 * light ** (1 / 2.4) - 0.055)
    options = {"icc_profile": linear_profile(), "lossless": True}
    assert difference(encoded(PICTURE, kind, **options), expected).max() < 2
    cut_out = np.dstack([PICTURE, DISC * np.uint8(255)])
    assert difference(encoded(cut_out, kind, **options), expected)[DISC].max() < 2
    large = PICTURE.repeat(12, 0).repeat(12, 1)
    assert difference(encoded(large, kind, **options), expected).mean() < 1


def test_srgb_and_unusable_profiles_change_nothing():
    for profile in (SRGB, SRGB[:200], b"rubbish"):
        assert difference(encoded(PICTURE, icc_profile=profile), PICTURE).max() == 0
    assert difference(encoded(RAMP, icc_profile=linear_profile()), RAMP).max() == 0


# Models stored by 0.1.0


@given(st.integers(1, 300), st.sampled_from(["L", "RGB"]), st.sampled_from(["PNG", "JPEG", "TIFF"]))
def test_versions_agree_on_ordinary_squares(side, mode, kind):
    content = encoded(Image.fromarray(NOISE).convert(mode).resize((side, side)), kind)
    np.testing.assert_array_equal(decode(content, PLAIN), decode(content, OLD))


def test_version_1_takes_the_centre_on_white_without_profiles():
    on_white = Image.alpha_composite(Image.new("RGBA", (70, 45), "white"), Image.fromarray(NOISE))
    expected = ImageOps.fit(on_white.convert("RGB"), (32, 32), Image.Resampling.BICUBIC)
    assert difference(encoded(NOISE, icc_profile=linear_profile()), expected, OLD).max() == 0
    assert difference(tiff(RAMP, RAMP.T), RAMP, OLD).max() == 0


@pytest.mark.parametrize("kind", ["PNG", "TIFF"])
def test_version_1_scales_sixteen_bits_by_their_full_range(kind):
    assert difference(encoded(RAMP.astype("u2") * 257, kind), RAMP, OLD).max() == 0
    assert difference(dim := encoded(RAMP.astype("u2"), kind), RAMP > 128, OLD).max() == 0
    assert fit_decoding(OLD, [(dim, 0)]) == OLD


def test_version_1_takes_floats_from_0_to_1():
    assert difference(encoded(RAMP.astype("f4") / 255, "TIFF"), RAMP, OLD).max() == 0
    assert "outside 0 to 1" in refusal(encoded(RAMP.astype("f4"), "TIFF"), OLD)
