import numpy as np
import pytest
from PIL import Image

from hardware.screen.sprites import Sprites
from sim.config import LureLook
from tracking.common.errors import InputError

PX_PER_CM = 40


def drawn(folder=None, **look):
    sprites = Sprites.of(LureLook(**look), folder)
    return sprites, sprites.differences(PX_PER_CM)


def length_and_centre_cm(difference):
    weight = np.abs(difference)
    rows, columns = np.nonzero(weight > 0.1 * weight.max())
    centre = [np.average(along, weights=weight[rows, columns]) - (len(weight) - 1) / 2 for along in (columns, rows)]
    return (np.ptp(columns) + 1) / PX_PER_CM, np.divide(centre, PX_PER_CM)


@pytest.mark.parametrize("shape", ["dot", "fish"])
@pytest.mark.parametrize("light", [False, True])
def test_a_lure_has_its_size_and_its_contrast_in_light_about_its_centroid(shape, light):
    sprites, differences = drawn(shape=shape, size_cm=2.5, contrast=0.6, light=light)
    length_cm, centre_cm = length_and_centre_cm(differences[0])
    assert length_cm == pytest.approx(2.5, abs=0.06) and np.abs(centre_cm).max() < 0.03
    middle = differences.shape[1] // 2
    lure, background = ((level / 255) ** 2.2 for level in sprites.background + np.r_[differences[0, middle, middle], 0])
    assert (background / lure if light else lure / background) == pytest.approx(0.4, abs=0.01)


def test_only_the_tail_beats():
    sprites, differences = drawn(shape="fish", size_cm=3)
    left, straight, right = (differences[sprites.frame(tail)] for tail in (0.25, 7.5, -0.25))
    head = slice(differences.shape[1] // 2 + PX_PER_CM // 2, None)
    assert np.abs(left - right[::-1]).max() <= 1 and (left[:, head] == straight[:, head]).all()
    assert np.abs(left - straight).max() > 100 and np.abs(straight - differences[0]).max() <= 1


@pytest.mark.parametrize("saved", ["transparent.png", "white.jpg", "turned.jpg", "deep.png", "palette.png"])
def test_a_picture_is_as_long_as_asked_however_it_was_saved(tmp_path, saved):
    bar = np.zeros((300, 500), bool)
    bar[40:100, 200:440] = True
    grey = Image.fromarray(np.uint8(255 * ~bar))
    exif = Image.Exif()
    exif[0x0112] = 6  # a phone's note that the picture is to be turned
    {
        "transparent.png": lambda path: Image.fromarray(np.uint8(bar[..., None] * [0, 0, 0, 255])).save(path),
        "white.jpg": grey.save,
        "turned.jpg": lambda path: grey.rotate(90, expand=True).save(path, exif=exif),
        "deep.png": Image.fromarray(np.uint16(np.where(bar, 255, 65535))).save,
        "palette.png": grey.convert("P").save,
    }[saved](tmp_path / saved)
    differences = drawn(tmp_path, shape="picture", picture=saved, size_cm=4, contrast=1)[1][0]
    length_cm, centre_cm = length_and_centre_cm(differences)
    assert length_cm == pytest.approx(4, abs=0.08) and np.abs(centre_cm).max() < 0.03
    assert -differences.sum() / 255 / PX_PER_CM**2 == pytest.approx(4 * 1, rel=0.04)


@pytest.mark.parametrize(
    ("write", "cause"),
    [
        (lambda path: None, "no such file"),
        (
            lambda path: path.write_text('<svg xmlns="http://www.w3.org/2000/svg"><script>alert(1)</script></svg>'),
            "PNG",
        ),
        (lambda path: Image.new("1", (7000, 7000)).save(path), "40,000,000 pixels"),
        (lambda path: Image.new("RGB", (50, 50), "white").save(path), "like the background"),
        (
            lambda path: (Image.effect_noise((99, 99), 50).save(path), path.write_bytes(path.read_bytes()[:900])),
            "whole",
        ),
    ],
)
def test_a_picture_that_cannot_be_shown_is_refused(tmp_path, write, cause):
    write(tmp_path / "lure.png")
    with pytest.raises(InputError, match=cause):
        drawn(tmp_path, shape="picture", picture="lure.png", size_cm=3)
