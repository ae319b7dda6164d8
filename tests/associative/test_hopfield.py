import itertools
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.optimize import brentq
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_array
from sklearn.utils.estimator_checks import parametrize_with_checks

from fastnn import Hopfield
from fastnn._core.threads import serial_blas
from fastnn.associative import UnstablePatternWarning

RULES = ["hebb", "storkey", "projection"]
ORTHOGONAL = np.array(
    [[1, 1, 1, 1, -1, -1, -1, -1], [1, 1, -1, -1, 1, 1, -1, -1], [1, -1, 1, -1, 1, -1, 1, -1]]
)
overloaded = pytest.mark.filterwarnings("ignore::fastnn.associative.UnstablePatternWarning")


def signs(rng, *shape):
    return rng.choice([-1, 1], shape)


def all_states(n):
    return np.array(list(itertools.product([-1, 1], repeat=n)))


def flip_first(pattern, count):
    return [np.concatenate([-pattern[:count], pattern[count:]])]


class Binarizing(Hopfield):
    def fit(self, X, y=None):
        return super().fit(self._binary(X))

    def partial_fit(self, X, y=None):
        return super().partial_fit(self._binary(X))

    def predict(self, X):
        return super().predict(self._binary(X))

    def _binary(self, X):
        binary = check_array(X, estimator=self) > 0.5
        return pd.DataFrame(binary, columns=X.columns) if hasattr(X, "columns") else binary


@overloaded
@parametrize_with_checks([Binarizing(), Binarizing("hebb")])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_one_pattern_with_its_diagonal(kernel_set):
    p = np.array([1, -1, 1, -1, 1, 1])
    memory = Hopfield("hebb", update="sync", self_connections=True).fit([p])
    assert_array_equal(memory.predict(flip_first(p, 2)), [p])
    assert_array_equal(memory.predict(flip_first(p, 4)), [-p])
    trace = memory.recall(flip_first(p, 3), trace=True).state_trace
    assert_array_equal(trace[0, 1:], [np.ones(6), p])


def test_one_pattern_without_its_diagonal(kernel_set):
    p = np.array([1, -1, 1, -1, 1, 1])
    memory = Hopfield("hebb", update="sync").fit([p])
    (probe,) = flip_first(p, 3)
    result = memory.recall([probe], trace=True)
    assert (result.cycled[0], result.converged[0]) == (True, False)
    assert_array_equal(result.state_trace[0], [probe, -probe, probe])
    with pytest.warns(ConvergenceWarning, match="1 ended in a cycle"):
        memory.predict([probe])

    trace = memory.fit([[1, -1, -1]]).recall([[-1, -1, -1]], trace=True).state_trace
    assert_array_equal(trace[0, 1:], [[1, 1, 1], [-1, 1, 1]])


def test_spurious_states(kernel_set):
    memory = Hopfield().fit(ORTHOGONAL)
    assert memory.rule_ == "hebb"
    assert_array_equal(8 * memory.weights_[0], [0, 1, 1, -1, 1, -1, -1, -3])
    states = all_states(8)
    stable = memory.recall(states, max_iter=0).converged
    kinds = memory.classify_states(states)
    assert_array_equal(kinds != "other", stable)
    for kind, count, energy in [("stored", 3, -2.5), ("reversed", 3, -2.5), ("mixture", 8, -1.5)]:
        assert memory.energy(states[kinds == kind]).tolist() == [energy] * count
    assert memory.overlaps([[1, 1, 1, -1, 1, -1, -1, -1]]).tolist() == [[0.5, 0.5, 0.5]]


def test_states_are_classified_within_a_tolerance(rng):
    P = signs(rng, 20, 2000)
    states = np.array([P[4], -P[7], np.sign(P[:5].T @ [1, -1, 1, 1, -1]), signs(rng, 2000)])
    states[:, :20] *= -1
    memory = Hopfield().fit(P)
    assert set(memory.classify_states(states)) == {"other"}
    kinds = memory.classify_states(states, tolerance=0.01)
    assert kinds.tolist() == ["stored", "reversed", "mixture", "other"]


def test_mixtures_of_correlated_patterns_are_found(digits):
    P = np.where(digits[0][:10] > 7, 1, -1)
    trios = np.array(list(itertools.combinations(P, 3)))
    mixtures = np.sign(np.concatenate([trios.sum(axis=1), [1, -1, 1] @ trios]))
    assert set(Hopfield().fit(P).classify_states(mixtures)) == {"mixture"}


@overloaded
@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("self_connections", [False, True])
def test_energy_never_rises_and_recall_ends_in_a_fixed_point(rng, rule, self_connections):
    for n in (2, 7, 30, 101):
        memory = Hopfield(rule, self_connections=self_connections, random_state=0)
        memory.fit(signs(rng, rng.integers(1, n // 2 + 1), n))
        probes = signs(rng, 50, n)
        result = memory.recall(probes, trace=True)
        assert result.converged.all()
        assert (np.diff(result.energy_trace) <= 1e-12).all()
        assert_array_equal(result.state_trace[:, 0], probes)
        assert_array_equal(result.state_trace[:, -1], result.states)
        fields = result.states @ memory.weights_
        assert (fields * result.states > -1e-12).all()
        assert_allclose(result.energy_trace[:, -1], -(fields * result.states).sum(1) / 2, atol=1e-9)


@overloaded
@pytest.mark.parametrize("shape", [(20, 150), (300, 100), (300, 1700), (9000, 130)])
def test_stable_patterns_are_those_that_no_update_changes(rng, shape):
    P = signs(rng, *shape)
    P[: len(P) // 60] = P[0]
    memory = Hopfield("hebb").fit(P)
    with serial_blas():
        sums = P.T.astype(float) @ P - len(P) * np.eye(P.shape[1])
        assert_array_equal(memory.stable_, ((P @ sums >= 0) == (P > 0)).all(axis=1))
    assert_array_equal(memory.couplings_, sums)
    assert 0 < memory.stable_.sum() < len(P)


def test_the_default_recalls_the_digits_that_hebb_loses(digits, rng):
    images = digits[0][:10] > 7
    with pytest.warns(UnstablePatternWarning, match=r"10 of 10 patterns.*rule='projection'"):
        assert not Hopfield("hebb").fit(images).stable_.any()
    memory = Hopfield(random_state=0).fit(images)
    assert memory.rule_ == "projection"
    assert memory.stable_.all()
    originals = np.tile(images, (50, 1))
    recalled = memory.predict(originals ^ (rng.random(originals.shape) < 0.05))
    assert (recalled == originals).all(axis=1).mean() > 0.9


@overloaded
@pytest.mark.parametrize("shape", [(1, 1), (5, 30), (40, 9), (150, 210)])
def test_projection_is_the_pseudoinverse_even_of_dependent_patterns(kernel_set, rng, shape):
    P = signs(rng, *shape)
    P[:, -1] = P[:, 0]
    P = np.vstack([P, -P[:2], P[:1]])
    weights = Hopfield("projection", self_connections=True).fit(P).weights_
    with serial_blas():
        assert_allclose(weights, np.linalg.pinv(P, 1e-10) @ P, atol=1e-10)


@pytest.mark.parametrize("patterns", [[[1, -1] * 6 + [1]], np.repeat(ORTHOGONAL[:, ::2], 3, 1)[:2]])
def test_a_projection_breaks_ties_as_hebbs_rule_does(dtype, patterns):
    """For orthogonal patterns they are the same weights, but only Hebb's are exact."""
    patterns = np.array(patterns, dtype)
    hebb, projection = (Hopfield(rule, random_state=0).fit(patterns) for rule in RULES[::2])
    states = all_states(patterns.shape[1])
    assert_array_equal(projection.predict(states), hebb.predict(states))
    assert_array_equal(projection.recall(states).states, hebb.recall(states).states)


def test_patterns_one_bit_apart_need_self_connections(rng):
    P = np.tile(signs(rng, 30), (2, 1))
    P[:, 0] = [1, -1]
    with pytest.warns(UnstablePatternWarning, match=r"rows 1.*self_connections"):
        Hopfield().fit(P)
    assert Hopfield(self_connections=True).fit(P).stable_.all()


@overloaded
@pytest.mark.parametrize(("n_patterns", "n"), [(6, 11), (140, 30), (70, 110)])
def test_storkey_follows_its_definition(kernel_set, rng, n_patterns, n):
    P, W = signs(rng, n_patterns, n), np.zeros((n, n))
    others = 1 - np.eye(n)
    for p in P:
        h = (W @ p)[:, None] - W * p  # the sum over k other than i and j
        W = (W + (np.outer(p, p) - p[:, None] * h.T - h * p) / n) * others
    assert_allclose(Hopfield("storkey").fit(P).weights_, W, atol=1e-10)


@overloaded
def test_storkey_gives_the_weights_of_other_implementations(kernel_set):
    P = [[1, 1, -1, -1], [1, 1, -1, 1], [-1, 1, -1, 1]]
    expected = [[1.125, 0.25, -0.25, -0.5], [0.25, 0.625, -1, 0.25], [-0.25, -1, 0.625, -0.25]]
    assert_allclose(Hopfield("storkey", self_connections=True).fit(P).weights_[:3], expected)


@overloaded
def test_storkey_has_its_published_capacity(rng):
    """That is n / sqrt(2 ln n) stable patterns, against n / (2 ln n) for Hebb's rule."""
    n = 400
    P = signs(rng, int(0.8 * n / np.sqrt(2 * np.log(n))), n)
    assert Hopfield("storkey").fit(P).stable_.mean() > 0.9
    assert Hopfield("hebb").fit(P).stable_.mean() < 0.1


@pytest.mark.parametrize("temperature", [0.5, 0.8, 1.5])
@pytest.mark.parametrize("update", ["async", "sync"])
def test_overlap_at_a_temperature_is_that_of_mean_field_theory(rng, temperature, update):
    P = signs(rng, 1, 1500)
    memory = Hopfield("hebb", update=update, random_state=0).fit(P)
    result = memory.recall(np.tile(P, (20, 1)), temperature, max_iter=30)
    theory = brentq(lambda m: np.tanh(m / temperature) - m, 0.1, 1) if temperature < 1 else 0
    assert memory.overlaps(result.states).mean() == pytest.approx(theory, abs=0.03)
    assert result.n_sweeps.tolist() == [30] * 20


@overloaded
def test_states_at_a_temperature_follow_boltzmann(rng):
    memory = Hopfield("hebb", random_state=0).fit(signs(rng, 3, 4))
    states = memory.recall(np.ones((40_000, 4)), 0.9, max_iter=30).states
    found = np.bincount((states > 0) @ [8, 4, 2, 1]) / len(states)
    weights = np.exp(-memory.energy(all_states(4)) / 0.9)
    assert_allclose(found, weights / weights.sum(), atol=0.006)


@overloaded
@pytest.mark.parametrize("rule", ["auto", *RULES])
def test_partial_fit_adds_patterns(rng, rule):
    P = signs(rng, 12, 70)
    whole, parts = Hopfield(rule).fit(P), Hopfield(rule)
    parts.partial_fit(P[:1]).partial_fit(P[1:5] > 0).partial_fit(P[5:])
    assert parts.rule_ == whole.rule_
    assert_array_equal(parts.stable_, whole.stable_)
    assert_allclose(parts.weights_, whole.weights_, atol=1e-13)


@pytest.mark.parametrize(
    "code",
    [
        *(np.int64, np.float16, np.float32, np.longdouble, np.asfortranarray),
        *(
            lambda P: P > 0,
            lambda P: np.uint8(P > 0),
            lambda P: (P + 1) / 2,
            lambda P: P.astype(">f4"),
        ),
        lambda P: np.where(P > 0, 1, -0.0),
    ],
)
def test_answers_are_in_the_coding_of_the_question(code):
    patterns = np.tile(ORTHOGONAL, 3)
    probe = np.array(flip_first(patterns[0], 1))
    for stored in (patterns, code(patterns)):
        answer = Hopfield().fit(stored).predict(code(probe))
        assert_array_equal(answer, code(patterns[:1]), strict=True)


def test_any_byte_but_zero_is_true():
    """Pillow's images of one bit hold 255."""
    pattern = np.uint8([[255, 255, 0, 255, 0]]).view(bool)
    assert Hopfield().fit(pattern).patterns_.tolist() == [[1, 1, -1, 1, -1]]


@pytest.mark.parametrize("off", [0, -1])
def test_a_probe_of_ones_is_answered_in_the_stored_coding(off):
    pattern = [[1, 1, 1, 1, off]]
    assert Hopfield().fit(pattern).predict([[1] * 5]).tolist() == pattern


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        ([[1, 0, -1]], "holds -1, 0, 1"),
        ([[0, 255, 0]], "holds 0, 255"),
        (np.array([[1, 0.5, 0]]), "holds 0.0, 0.5, 1.0"),
        (np.array([[1, np.nan, 0]]), "NaN"),
        (sparse.eye_array(3), "[Ss]parse"),
    ],
)
def test_other_values_are_refused_and_nothing_is_lost(bad, message):
    memory = Hopfield().fit(ORTHOGONAL)
    with pytest.raises((ValueError, TypeError), match=message):
        memory.fit(bad)
    assert_array_equal(memory.predict(ORTHOGONAL), ORTHOGONAL)


@pytest.mark.parametrize(("copies", "integers"), [(127, "i1"), (128, "i2"), (40_000, "i4")])
def test_hebbian_sums_widen_instead_of_overflowing(copies, integers):
    memory = Hopfield("hebb").fit(np.tile(ORTHOGONAL[0], (copies, 1)))
    assert memory.couplings_.dtype == integers
    assert memory.energy(ORTHOGONAL[:1]) == -3.5 * copies
    assert_array_equal(memory.predict(flip_first(ORTHOGONAL[0], 2)), ORTHOGONAL[:1])


def test_fields_stay_exact_beyond_single_precision():
    memory = Hopfield("hebb").fit(np.ones((2049, 8200), bool))
    assert memory.energy(np.ones((1, 8200))) == -2049 * 8199 / 2


def test_energies_stay_exact_at_the_limit_of_single_precision():
    memory = Hopfield("hebb").fit(np.ones((32_767, 511), bool))
    assert memory.energy(np.ones((1, 511))) == -32_767 * 510 / 2


def test_storkey_refuses_weights_that_overflow(rng, dtype):
    with pytest.raises(ValueError, match="far too many"):
        Hopfield("storkey").fit(signs(rng, 20_000, 60 if dtype == "f4" else 9).astype(dtype))


@overloaded
def test_predict_has_one_order_and_recall_one_per_probe(rng):
    memory = Hopfield("hebb", random_state=0).fit(signs(rng, 30, 100))
    probes = np.tile(signs(rng, 100), (70, 1))
    assert len(np.unique(memory.predict(probes), axis=0)) == 1
    states = memory.recall(probes).states
    assert len(np.unique(states, axis=0)) > 10
    assert_array_equal(memory.recall(probes).states, states)
    assert (memory.recall(probes, random_state=1).states != states).any()
    memory.set_params(shuffle=False)
    assert_array_equal(memory.recall(probes).states, memory.predict(probes))


@overloaded
def test_a_hebbian_network_takes_little_more_than_its_integer_sums(rng):
    P = signs(rng, 200, 2000).astype(np.int8)
    tracemalloc.start()
    Hopfield("hebb").fit(P).predict(P[:5])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2 * 2000**2


def test_storkey_takes_patterns_one_at_a_time_and_in_a_short_last_block(rng):
    patterns = rng.choice([-1, 1], (129, 700))
    at_once, in_steps = Hopfield("storkey").fit(patterns), Hopfield("storkey").fit(patterns[:126])
    for pattern in patterns[126:]:
        in_steps.partial_fit([pattern])
    np.testing.assert_allclose(in_steps.weights_, at_once.weights_, atol=1e-12)
