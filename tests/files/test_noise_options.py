"""Stating the noise and the output's type for files, and inspecting one."""

from pathlib import Path

import numpy as np
import pytest
import tifffile
import zarr
from astropy.io import fits
from imagecodecs import imread, imwrite
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

import fastdenoise as fd
from fastdenoise import cli
from fastdenoise.arrays import mosaic
from tests import scenes
from tests.images import colour, grey, noisy

PICTURE = noisy(grey(64, 64)).clip(1, 255).astype(np.uint8)
COUNTS = (100 + np.random.default_rng(0).poisson(0.3, (128, 128))).astype(np.uint16)


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(command):
    return cli.run(command.split())


@pytest.mark.parametrize(
    ("flags", "noise"),
    [
        ("--noise rician", "rician"),
        ("--noise speckle", "speckle"),
        ("--noise rician --sigma 9", fd.NoiseModel.rician(9)),
        ("--looks 30", fd.NoiseModel.speckle(30)),
        ("--gain 2 --read-noise 3 --offset 4", fd.NoiseModel.poisson_gaussian(2, 3, 4)),
        ("--noise poisson-gaussian --gain 2", fd.NoiseModel.poisson_gaussian(2)),
    ],
)
def test_flags_state_the_noise(flags, noise):
    imwrite("a.png", PICTURE)
    assert run(f"run a.png -o b.png {flags}") == 0
    assert_array_equal(imread("b.png"), fd.denoise(PICTURE, noise=noise))


@pytest.mark.parametrize(
    "flags",
    [
        "--offset 3",
        "--gain 0",
        "--gain 2 --sigma 3",
        "--gain 2 --noise rician",
        "--gain 2 --looks 3",
        "--noise speckle --sigma 3",
        "--dtype bool",
    ],
)
def test_flags_that_disagree_are_refused_up_front(flags):
    imwrite("a.png", PICTURE)
    assert run(f"run a.png -o out {flags}") == 2
    assert not Path("out").exists()


def test_a_map_of_sigma_serves_every_frame():
    sigma, stack = np.tile(np.linspace(5, 30, 64), (64, 1)), np.stack([PICTURE, PICTURE.T])
    np.save("map.npy", sigma)
    tifffile.imwrite("a.tif", stack)
    assert run("run a.tif -o b.tif --sigma map.npy") == 0
    assert_array_equal(tifffile.imread("b.tif"), fd.denoise(stack, sigma))


def test_a_files_frames_get_their_own_level():
    stack = noisy(np.stack([grey(96, 96)] * 5), np.reshape([3, 3, 10, 20, 30], (5, 1, 1)))
    tifffile.imwrite("a.tif", stack, photometric="minisblack")
    assert run("run a.tif -o b.tif") == 0
    assert_array_equal(tifffile.imread("b.tif"), fd.denoise(stack))


def test_another_model_is_another_job():
    imwrite("a.png", PICTURE)
    models = [fd.NoiseModel.correlated(5, kernel=np.ones(shape)) for shape in ((1, 2), (2, 1))]
    assert [fd.denoise_files("a.png", "b.png", model)[0].status for model in models] == ["done", "failed"]
    assert fd.denoise_files("a.png", "b.png", models[0], dtype="u2")[0].status == "failed"


FORMATS = {
    "npy": (np.save, np.load),
    "tif": (tifffile.imwrite, tifffile.imread),
    "ome.tif": (tifffile.imwrite, tifffile.imread),
    "fits": (fits.writeto, fits.getdata),
    "png": (imwrite, imread),
    "zarr": (lambda path, image: zarr.save_array(path, image), lambda path: zarr.open(path)[:]),
}


@pytest.mark.parametrize("suffix", FORMATS)
def test_counts_keep_their_light_in_every_format(suffix):
    write, read = FORMATS[suffix]
    write(f"a.{suffix}", COUNTS)
    assert run(f"run a.{suffix} -o b.{suffix}") == 0
    assert read(f"b.{suffix}").mean() - 100 == pytest.approx(COUNTS.mean() - 100, rel=0.02)
    assert read(f"b.{suffix}").max() == 101


def test_counts_keep_their_light_in_scaled_fits():
    unit = fits.PrimaryHDU(2.5 * COUNTS)
    unit.scale("int16", bscale=2.5, bzero=0)
    unit.writeto("a.fits")
    assert run("run a.fits -o b.fits") == 0
    assert fits.getdata("b.fits").mean() / 2.5 - 100 == pytest.approx(COUNTS.mean() - 100, rel=0.03)


@pytest.mark.parametrize("suffix", FORMATS)
def test_dtype_sets_the_type_and_keeps_the_units(suffix):
    (write, read), dtype = FORMATS[suffix], "uint16" if suffix == "png" else "float32"
    write(f"a.{suffix}", PICTURE)
    assert run(f"run a.{suffix} -o b.{suffix} --sigma 20 --dtype {dtype}") == 0
    assert read(f"b.{suffix}").dtype.name == dtype
    assert_allclose(read(f"b.{suffix}"), fd.denoise(PICTURE, 20, dtype=dtype), atol=1e-3)
    if suffix == "ome.tif":
        assert 'Type="float"' in tifffile.tiffcomment("b.ome.tif")


def test_dtype_keeps_what_describes_a_fits_image_and_a_zarr_group():
    stored = PICTURE.astype(np.int16)
    stored[3, 4] = -1
    fits.writeto("a.fits", stored, fits.Header({"OBJECT": "M31", "BLANK": -1}))
    assert run("run a.fits -o b.fits --dtype float32") == 0
    data, header = fits.getdata("b.fits", header=True)
    assert (header["OBJECT"], "BLANK" in header, np.argwhere(np.isnan(data)).tolist()) == (
        "M31",
        False,
        [[3, 4]],
    )

    group = zarr.open_group("a.zarr", zarr_format=2)
    group.create_array("image", data=PICTURE, chunks=(32, 64), attributes={"unit": "photons"})
    zarr.consolidate_metadata("a.zarr")
    assert run("run a.zarr -o b.zarr --dtype float32") == 0
    image = zarr.open_consolidated("b.zarr")["image"]
    assert (image.dtype, image.chunks, image.attrs["unit"]) == (np.float32, (32, 64), "photons")


def test_dtype_leaves_alpha_as_it_is():
    rgba = np.dstack([noisy(colour(64, 64)).clip(0, 255), PICTURE]).astype(np.uint8)
    imwrite("a.png", rgba)
    assert run("run a.png -o b.tif --dtype float32") == 0
    assert_array_equal(tifffile.imread("b.tif")[..., 3], PICTURE)
    assert run("run a.png -o b.png --dtype uint16") == 1


@pytest.mark.parametrize("target", ["b.png", "b.jpg"])
def test_a_type_that_the_format_lacks_is_refused(target, capsys):
    imwrite("a.png", PICTURE)
    assert run(f"run a.png -o {target} --dtype float32") == 1
    assert "cannot hold float32" in capsys.readouterr().err
    assert not Path(target).exists()


@pytest.mark.parametrize("suffix", ["npy", "tif"])
def test_complex_files(suffix):
    (write, read), image = FORMATS[suffix], (PICTURE + 1j * PICTURE.T).astype(np.complex64)
    write(f"a.{suffix}", image)
    assert run(f"run a.{suffix} -o b.{suffix}") == 0
    assert_array_equal(read(f"b.{suffix}"), fd.denoise(image))


@pytest.mark.parametrize("flags", ["--sigma 20", "--sigma map.npy"])
def test_a_fits_header_can_label_a_mosaic(flags):
    frame = noisy(grey(64, 64))  # a grey scene, in which the pattern does not show
    np.save("map.npy", np.full((64, 64), 20))
    fits.writeto("a.fits", frame, fits.Header({"BAYERPAT": "RGGB"}))
    assert run(f"run a.fits -o b.fits {flags}") == 0
    expected = mosaic.merge(
        fd.denoise(mosaic.split(frame[None]).astype(float), 20, channel_axis=0), frame.shape
    )
    assert_allclose(fits.getdata("b.fits"), expected[0], atol=1e-3)


@pytest.mark.parametrize("suffix", FORMATS)
def test_inspect_explains_and_draws(suffix, capsys):
    FORMATS[suffix][0](f"a.{suffix}", COUNTS)
    assert run(f"inspect a.{suffix}") == 0
    printed = " ".join(capsys.readouterr().out.split())
    assert "gain 1, read noise 0, offset 100" in printed
    assert "photon counts" in printed
    (picture,) = Path().glob("*-inspect.png")
    shown = np.asarray(Image.open(picture).convert("L"), float)
    assert shown[40:300, 350:620].std() < 0.2 * shown[40:300, 20:290].std()  # the result, and the input
    assert run(f"inspect a.{suffix}") == 2
    assert run(f"inspect a.{suffix} --overwrite --sigma 1") == 0


def test_inspect_says_when_nothing_would_change(capsys):
    imwrite("a.png", scenes.page(np.random.default_rng(0)))
    assert run("inspect a.png -o b.png") == 0
    assert "leave this frame as it is" in capsys.readouterr().out
    assert run("inspect a.png -o a.png --overwrite") == 2
    assert run("inspect missing.png") == 2
