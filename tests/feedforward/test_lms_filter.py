import re

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.io import wavfile
from scipy.linalg import toeplitz
from scipy.signal import lfilter

from fastnn import DivergenceError, LMSFilter

SYSTEM = np.array([0.5, -0.3, 0.2, 0.1, -0.05])


def noise(rng, shape, dtype=float):
    values = rng.normal(size=shape) + 1j * rng.normal(size=shape)
    return (values if np.dtype(dtype).kind == "c" else values.real).astype(dtype)


@pytest.mark.parametrize("dtype", ["float32", "float64", "complex64", "complex128"])
@pytest.mark.parametrize("normalized", [False, True])
def test_it_identifies_a_system_in_the_order_of_lfilter(rng, dtype, normalized):
    x, system = noise(rng, 3000, dtype), noise(rng, 5, dtype)
    d = lfilter(system, 1, x).astype(dtype)
    lms = LMSFilter(5, 0.5 if normalized else 0.02, normalized=normalized)
    y, e = lms.process(x, d)
    assert y.dtype == e.dtype == lms.taps_.dtype == dtype
    assert y[0] == 0
    assert_array_equal(e, d - y)
    assert_allclose(lms.taps_, system, atol=1e-5)


def test_one_plain_step(kernel_set):
    lms = LMSFilter(2, 0.5, normalized=False)
    lms.process([1 + 2j], [3j])
    assert_array_equal(lms.taps_, [0.5 * 3j * (1 - 2j), 0])


@pytest.mark.parametrize("dtype", [float, complex])
def test_a_normalised_step_of_one_is_the_least_change_that_removes_the_error(rng, dtype):
    x, d = noise(rng, 100, dtype), noise(rng, 100, dtype)
    taps = np.zeros(6, dtype)
    for t, window in enumerate(toeplitz(x, np.zeros(6))):
        taps += np.linalg.lstsq([window], [d[t] - window @ taps])[0]
    lms = LMSFilter(6, 1, epsilon=0)
    lms.process(x, d)
    assert_allclose(lms.taps_, taps)


@pytest.mark.parametrize("normalized", [False, True])
@pytest.mark.parametrize("leakage", [0, 0.3])
def test_it_agrees_with_adaptfilt(rng, normalized, leakage):
    adaptfilt = pytest.importorskip("adaptfilt")
    x, d = noise(rng, (2, 500))
    peer = adaptfilt.nlms if normalized else adaptfilt.lms
    _, e, taps = peer(*np.pad([x, d], [(0, 0), (19, 0)]), 20, 0.02, leak=leakage)
    lms = LMSFilter(20, 0.02, normalized=normalized, leakage=leakage, epsilon=0.001)
    assert_allclose(lms.process(x, d)[1], e, atol=1e-13)
    assert_allclose(lms.taps_, taps)


@pytest.mark.parametrize("level", ["swelling", "falling", "click"])
def test_the_default_is_the_textbook_rule_when_the_level_changes(rng, level):
    t = np.arange(3000)
    levels = {"swelling": 1.2 + np.sin(t / 100), "falling": np.where(t < 1500, 1, 0.1)}
    x = noise(rng, len(t)) * levels.get(level, 1) + 300 * (level == "click") * (t == 500)
    d = lfilter(SYSTEM, 1, x) * np.where(t < 2000, 1, -1)
    taps, errors = np.zeros(32), []
    for window, wanted in zip(toeplitz(x, taps), d, strict=True):
        errors.append(wanted - taps @ window)
        taps += 0.1 * errors[-1] * window / (window @ window)
    assert_allclose(LMSFilter().process(x, d)[1], errors, atol=1e-10)


def test_normalised_misadjustment_is_that_of_theory(rng):
    x, disturbance = noise(rng, 200_000), 0.1 * noise(rng, 200_000)
    e = LMSFilter(64, 0.5).process(x, lfilter(SYSTEM, 1, x) + disturbance)[1]
    excess = np.var((e - disturbance)[5000:]) / np.var(disturbance)
    assert excess == pytest.approx(0.5 / (2 - 0.5), rel=0.06)


def test_leakage_gives_the_regularised_wiener_solution(rng):
    x = lfilter([np.sqrt(1 - 0.6**2)], [1, -0.6], noise(rng, (20_000, 30)), axis=0)
    lms = LMSFilter(5, 0.001, normalized=False, leakage=0.5)
    lms.process(x, lfilter(SYSTEM, 1, x, axis=0))
    R = toeplitz(0.6 ** np.arange(5))
    expected = np.linalg.solve(R + 0.5 * np.eye(5), R @ SYSTEM)
    assert_allclose(lms.taps_.mean(axis=0), expected, atol=0.005)


@pytest.mark.parametrize("n_taps", [1, 7, 32, 1500])
@pytest.mark.parametrize("dtype", [float, complex])
@pytest.mark.parametrize(
    "options", [{}, {"leakage": 0.01}, {"normalized": False, "step_size": 1e-4}], ids=str
)
def test_pieces_give_what_the_whole_does(rng, n_taps, dtype, options):
    x, d = noise(rng, (2, 7000, 2), dtype) * np.geomspace(1, 0.01, 7000)[:, None]
    whole, parts = LMSFilter(n_taps, **options), LMSFilter(n_taps, **options)
    cuts = [0, 1, 2, 2, 19, 100, 1125, 6999]
    pieces = [parts.process(*p) for p in zip(np.split(x, cuts), np.split(d, cuts), strict=True)]
    assert_allclose(np.concatenate(pieces, axis=1), whole.process(x, d), atol=1e-11)
    assert_allclose(parts.taps_, whole.taps_, atol=1e-11)


def test_channels_are_independent_and_may_share_their_input(rng):
    x, d = noise(rng, (2, 1500, 19))
    for inputs in (x, x[:, 0]):
        together = LMSFilter().process(inputs, d)[1]
        for channel in (0, 18):
            own = x[:, channel if inputs.ndim == 2 else 0]
            assert_array_equal(together[:, channel], LMSFilter().process(own, d[:, channel])[1])


def test_held_taps_filter_like_lfilter_and_reset_restores_them(rng):
    x, d = noise(rng, (2, 100))
    lms = LMSFilter(5, leakage=0.1, init=SYSTEM)
    assert_allclose(lms.process(x, d, adapt=False)[0], lfilter(SYSTEM, 1, x))
    lms.process(x, d)
    assert_allclose(lms.reset().process(x, d, adapt=False)[0], lfilter(SYSTEM, 1, x))
    assert_array_equal(lms.taps_, SYSTEM)


@pytest.mark.parametrize("epsilon", ["auto", 0])
def test_silence_changes_nothing_even_after_a_loud_passage(kernel_set, rng, dtype, epsilon):
    lms = LMSFilter(20, epsilon=epsilon)
    assert not lms.process(np.zeros(50, dtype), noise(rng, 50, dtype))[0].any()
    x = np.concatenate([1e4 * noise(rng, 101), np.zeros(300)]).astype(dtype)
    lms.process(x, lfilter(SYSTEM, 1, x).astype(dtype) + noise(rng, 401, dtype))
    assert_allclose(lms.taps_[:5], SYSTEM, atol=0.35)


def test_a_pause_does_not_spoil_the_taps(rng):
    x = noise(rng, 10_000) * np.repeat([1, 1e-4], 5000)
    lms = LMSFilter(16)
    lms.process(x, lfilter(SYSTEM, 1, x) + 0.01 * noise(rng, 10_000))
    assert_allclose(lms.taps_[:5], SYSTEM, atol=0.01)


@pytest.mark.parametrize("level", [1e-30, 1e30])
def test_the_default_does_not_depend_on_the_level(rng, level):
    x, d = noise(rng, (2, 300))
    assert_allclose(
        LMSFilter().process(level * x, level * d)[1] / level, LMSFilter().process(x, d)[1]
    )


def test_sixteen_bit_audio_works_as_it_is_read(rng, tmp_path):
    x = rng.integers(-32768, 32768, 5000)
    wavfile.write(tmp_path / "in.wav", 8000, np.int16([x, lfilter(SYSTEM / 2, 1, x)]).T)
    audio = wavfile.read(tmp_path / "in.wav")[1]
    e = LMSFilter(8).process(audio[:, 0], audio[:, 1])[1]
    assert abs(e[-1000:]).max() < 2


@pytest.mark.parametrize("length", [150, 5000])
def test_divergence_gives_a_step_that_works_and_loses_nothing(rng, length):
    x, d = noise(rng, (2, length))
    lms = LMSFilter(step_size=0.2, normalized=False)
    with pytest.raises(DivergenceError, match="step_size below") as error:
        lms.process(x, d)
    assert not hasattr(lms, "taps_")
    lms.step_size = float(re.search(r"below ([\d.]+)", str(error.value))[1])
    assert lms.process(x, d)[1].std() < 2
    with pytest.raises(DivergenceError, match="below 2"):
        LMSFilter(step_size=2).process(x, d)


@pytest.mark.parametrize(
    ("x", "d", "message"),
    [
        ([1, 2], [1], "must have the same"),
        ([[1, 2]], [1], "must have the same"),
        ([np.nan], [1], "x contains NaN"),
        ([1], [complex(0, np.inf)], "d contains NaN"),
        (["a"], [1], "array of numbers"),
        ([[1, 2]], [[1, 2]], r"2 channels.*reset"),
        ([1e200], [1e200], "too large"),
    ],
)
def test_bad_signals_are_refused_and_nothing_is_lost(x, d, message):
    lms = LMSFilter(2)
    lms.process([1, 2], [3, 4])
    taps = lms.taps_.copy()
    with pytest.raises((ValueError, TypeError), match=message):
        lms.process(x, d)
    assert_array_equal(lms.taps_, taps)
    assert lms.n_samples_seen_ == 2
