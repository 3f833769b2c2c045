import base64
import struct
import zlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from demur import InputError
from demur.inputs.files.images import read_image_folder, read_npz
from demur.inputs.image_encoder import ImageEncoder
from demur.schema.media import ImageSchema
from tests.media import saved

ENCODER = ImageEncoder(ImageSchema(column="image", height=16, width=24, channels=3))
# Brightest at the top right, so that every turn and mirror differs.
GREY = np.add.outer(np.arange(16)[::-1] * 4, np.arange(24) * 8).astype(np.uint8)
PICTURE = Image.fromarray(GREY)


def turned(orientation, transpose):
    exif = Image.Exif()
    exif[0x0112] = orientation
    return saved(PICTURE.transpose(transpose), "JPEG", exif=exif, quality=98)


def as_ink():
    """Black that is as opaque as the picture is dark, as a browser's canvas draws."""
    return saved(Image.fromarray(np.dstack([0 * GREY] * 3 + [255 - GREY])))


def png_header(width, height):
    def chunk(kind, body):
        return (
            struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))
        )

    header = chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, 8, 0, 0, 0, 0))
    return b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", b"")


FORMS = {
    "greyscale": saved(PICTURE),
    "palette": saved(PICTURE.convert("RGB").quantize(256, Image.Quantize.MEDIANCUT)),
    "gif": saved(PICTURE, "GIF"),
    "cmyk": saved(PICTURE.convert("RGB").convert("CMYK"), "JPEG", quality=98),
    "16-bit": saved(Image.fromarray(GREY.astype(np.uint16) * 257)),
    "16-bit tiff": saved(Image.fromarray(GREY.astype(np.uint16) * 257), "TIFF"),
    "webp": saved(PICTURE, "WEBP", lossless=True),
    "alpha": as_ink(),
    "exif 6": turned(6, Image.Transpose.ROTATE_90),
    "exif 3": turned(3, Image.Transpose.ROTATE_180),
    "large jpeg": saved(PICTURE.resize((960, 640), Image.Resampling.BILINEAR), "JPEG", quality=98),
    "base64": base64.b64encode(saved(PICTURE)).decode(),
    "wrapped base64": base64.encodebytes(saved(PICTURE)).decode(),
    "url-safe": base64.urlsafe_b64encode(saved(PICTURE)).decode().rstrip("="),
    "data url": "data:image/png;base64," + base64.b64encode(saved(PICTURE)).decode(),
    "nested lists": GREY.tolist(),
    "one channel": GREY[:, :, None].astype(float),
    "pillow": PICTURE,
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_a_picture_gives_the_pixels_that_a_person_sees(form):
    [pixels] = ENCODER.encode_rows([FORMS[form]])

    assert np.abs(pixels - np.dstack([GREY] * 3).astype(int)).max() <= 4


@pytest.mark.parametrize(
    ("value", "message"),
    [
        (saved(PICTURE, "JPEG")[:-10], "damaged or cut short"),
        (b"<html>", "is damaged, or is not PNG"),
        (png_header(9000, 9000), "limit of 64,000,000 pixels"),
        (png_header(60000, 60000), "limit of 64,000,000 pixels"),
        ("https://localhost/cat.png", "paths and URLs are not opened"),
        ((GREY / 255).tolist(), "pixels run from 0 to 255, and these from 0 to 0.957"),
        ([[1, 2], [3]], "differ in length"),
        ([1, 2, 3], "Put each image in the list of rows"),
        (None, "None is not an image"),
    ],
    ids=range(9),
)
def test_a_bad_image_is_refused_by_row_with_its_cause(value, message):
    with pytest.raises(InputError, match=f"Row 1: .*{message}"):
        ENCODER.encode_rows([PICTURE, value])


def test_a_string_is_never_opened_as_a_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "abcd").write_bytes(saved(PICTURE))

    assert ENCODER.encode_rows([tmp_path / "abcd"]).any()
    with pytest.raises(InputError, match="is not PNG"):
        ENCODER.encode_rows(["abcd"])


def test_a_request_is_bounded_in_the_pixels_that_it_would_decode():
    blank = saved(Image.new("L", (8000, 8000)), "JPEG")

    with pytest.raises(InputError, match=r"Row 4: .* 256,000,000 pixels together"):
        ENCODER.encode_rows([blank] * 5, from_request=True)


@given(st.sampled_from([v for v in FORMS.values() if isinstance(v, bytes)][:10]), st.data())
def test_a_damaged_file_gives_pixels_or_a_refusal(content, data):
    start = data.draw(st.integers(0, len(content)))
    damaged = content[:start] + data.draw(st.binary(max_size=4)) + content[start + 2 :]

    try:
        assert ENCODER.encode_rows([damaged]).shape == (1, 16, 24, 3)
    except InputError as error:
        assert error.location == ("inputs", 0)  # noqa: PT017


@pytest.mark.parametrize(
    "change",
    [lambda x: x / 255, lambda x: x.transpose(0, 3, 1, 2), np.int64, lambda x: x * np.uint16(257)],
    ids=["0 to 1", "channels first", "int64", "16-bit"],
)
def test_the_usual_layouts_of_an_npz_give_the_same_pixels(tmp_path, change):
    x = np.random.default_rng(0).integers(256, size=(5, 16, 24, 3), dtype=np.uint8)
    np.savez(tmp_path / "a.npz", x=change(x), y=np.arange(5)[:, None])

    table = read_npz(tmp_path / "a.npz", "image", ["y"])

    np.testing.assert_array_equal(ENCODER.encode_table(table), x)
    assert table.column("y").tolist() == [0, 1, 2, 3, 4]


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"images": np.zeros((2, 4, 4))}, r"holds \['images'\]"),
        ({"x": np.zeros((2, 16))}, r"shape \(2, 16\)"),
        ({"x": np.zeros((2, 4, 4)), "y": np.eye(2)}, "argmax"),
        ({"x": np.array([{}, {}])}, "plain arrays"),
    ],
    ids=range(4),
)
def test_an_npz_that_cannot_be_used_says_why(tmp_path, arrays, message):
    np.savez(tmp_path / "a.npz", **arrays)

    with pytest.raises(InputError, match=message):
        read_npz(tmp_path / "a.npz", "x", ["y"])


def test_a_folder_is_read_without_what_file_managers_leave_in_it(tmp_path):
    kept = ["cat/1.PNG", "cat/more/2.jpeg", "dog/no suffix"]
    for name in [*kept, "cat/.DS_Store", "cat/._1.PNG", "dog/Thumbs.db", "__MACOSX/cat/1.PNG"]:
        (tmp_path / name).parent.mkdir(exist_ok=True, parents=True)
        (tmp_path / name).touch()

    table = read_image_folder(tmp_path, "image", "label")

    assert table.column("image").tolist() == [tmp_path / name for name in kept]
    assert table.column("label").tolist() == ["cat", "cat", "dog"]


def test_a_folder_of_splits_is_not_taken_for_one_of_classes(tmp_path):
    for name in ("train/cat/1.png", "test/cat/2.png"):
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).touch()

    with pytest.raises(InputError, match="splits and not classes"):
        read_image_folder(tmp_path, "image", "label")
