import pytest
from numpy.testing import assert_allclose

from fastnn.associative import bit_error_probability, critical_load, max_load, max_patterns


def test_the_table_of_loads():
    errors = [0.001, 0.0036, 0.01, 0.05, 0.1]
    loads = [0.104717, 0.138458, 0.184778, 0.369612, 0.608875]
    assert_allclose(max_load(errors), loads, atol=1e-6)
    assert_allclose(bit_error_probability(loads), errors, rtol=1e-4)


@pytest.mark.parametrize("self_connections", [False, True])
def test_the_error_probability_is_what_random_patterns_have(rng, self_connections):
    P = rng.choice([-1.0, 1.0], (200, 500))
    fields = P @ P.T @ P - (0 if self_connections else 200 * P)
    expected = bit_error_probability(0.4, self_connections=self_connections)
    assert (fields * P < 0).mean() == pytest.approx(expected, rel=0.1)


def test_patterns_without_errors():
    assert max_patterns(1000) == 54
    assert max_patterns(1000, all_patterns=True) == 39
    assert max_patterns(1000, asymptotic=True) == pytest.approx(72.38, abs=0.005)
    assert max_patterns(1000, all_patterns=True, asymptotic=True) == pytest.approx(36.19, abs=0.005)


def test_critical_load():
    assert critical_load() == pytest.approx(0.137905, abs=2e-6)


@pytest.mark.parametrize(
    ("function", "value"), [(max_load, 0.5), (bit_error_probability, 0), (max_patterns, 1)]
)
def test_values_out_of_range_are_refused(function, value):
    with pytest.raises(ValueError, match="must be"):
        function(value)
