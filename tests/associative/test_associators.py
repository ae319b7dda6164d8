import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.utils.estimator_checks import parametrize_with_checks

from fastnn import DivergenceError, HebbAssociator, Instar, Outstar

SIGHT = np.arange(30) % 2


@pytest.mark.filterwarnings("ignore:.*learned nothing")
@parametrize_with_checks([HebbAssociator(bias=0), Instar(0.5, bias=0), Outstar()])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    ("decay", "weights"), [(0, np.arange(30)), (0.1, 10 * (1 - 0.9 ** np.arange(30)))]
)
def test_the_smell_of_a_banana(kernel_set, decay, weights):
    model = HebbAssociator(decay=decay, keep_history=True)
    model.fit(np.ones((30, 1)), unconditioned=SIGHT)
    assert_allclose(model.weight_history_[:, 0, 0], weights)
    assert model.predict([[1], [0], [0]], [0, 1, 0]).tolist() == [[1], [1], [0]]


def test_an_unused_association_fades():
    model = HebbAssociator(decay=0.1, init=[[2]]).partial_fit(np.zeros((5, 1)))
    assert_allclose(model.weights_, [[2 * 0.9**5]])


def test_the_instar_recognises_an_orange(kernel_set):
    orange = [1, -1, -1]
    model = Instar(bias=-2, fixed_weights=[[3]], keep_history=True)
    model.fit([orange] * 3, unconditioned=SIGHT[:3])
    assert_array_equal(model.weight_history_[:, 0], [[0, 0, 0], orange, orange])
    assert model.predict([orange, [1, 1, -1]]).tolist() == [[1], [0]]


def test_the_outstar_recalls_a_pineapple(kernel_set):
    nothing, pineapple = [0, 0, 0], [-1, -1, 1]
    model = Outstar(keep_history=True)
    model.fit(np.ones((3, 1)), unconditioned=[nothing, pineapple, nothing])
    assert_array_equal(model.weight_history_[:, :, 0], [nothing, pineapple, pineapple])
    assert model.predict([[1], [0]]).tolist() == [pineapple, nothing]


@pytest.mark.parametrize(
    ("activation", "outputs"),
    [
        ("hardlim", [0, 1, 1]),
        ("hardlims", [-1, 1, 1]),
        ("satlins", [-1, 0, 0.5]),
        ("identity", [-2, 0, 0.5]),
    ],
)
def test_activations(activation, outputs):
    model = Outstar(activation=activation, init=[[1]]).fit([[0]])
    assert model.predict([[-2], [0], [0.5]])[:, 0].tolist() == outputs


@pytest.mark.parametrize("kind", [HebbAssociator, Instar, Outstar])
def test_pieces_teach_what_the_whole_does(rng, kind):
    X, stimuli, fixed = rng.random((20, 5)), rng.normal(size=(20, 2)), rng.normal(size=(40, 2))
    whole, parts = (kind(0.3, fixed_weights=fixed, keep_history=True) for _ in range(2))
    whole.fit(X, unconditioned=stimuli)
    for rows in (slice(7), slice(7, None)):
        parts.partial_fit(X[rows], unconditioned=stimuli[rows])
    assert whole.weights_.shape == (40, 5)
    assert_array_equal(parts.weight_history_, whole.weight_history_)


def test_a_missing_stimulus_is_pointed_out():
    with pytest.warns(UserWarning, match="unconditioned="):
        Instar().fit(np.eye(3), np.eye(3))


def test_mismatched_stimuli_are_refused():
    with pytest.raises(ValueError, match=r"unconditioned must have the shape \(3, 2\)"):
        Instar(fixed_weights=np.ones((4, 2))).fit(np.eye(3), unconditioned=np.eye(3))


def test_runaway_weights_raise_and_leave_no_model():
    model = HebbAssociator(activation="identity")
    with pytest.raises(DivergenceError, match="learning_rate"):
        model.fit(np.ones((2000, 2)), unconditioned=np.ones(2000))
    assert not hasattr(model, "n_features_in_")
