import numpy as np

from hifrac.sky.healpix import pixel_centres, pixel_of, pixel_outlines, pixels_in_box


def test_known_pixels():
    ra, dec = np.array([45.0, 0, 315, np.nan, 10]), np.array([60.0, 0, -60, 0, 95])
    assert pixel_of(ra, dec, 1).tolist() == [0, 4, 11, -1, -1]


def test_a_box_may_cross_zero():
    pixels = pixels_in_box(8, (340, 20), (0, 30))
    ra, dec = pixel_centres(pixels, 8)
    assert ((ra >= 340) | (ra <= 20)).all() and (ra > 180).any() and (ra < 180).any()
    assert (pixel_of(ra, dec, 8) == pixels).all()
    assert (np.ptp(pixel_outlines(pixels, 8)[0], axis=1) < 12).all()
