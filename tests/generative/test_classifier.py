import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import softmax
from sklearn.datasets import load_breast_cancer, load_iris, load_wine
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.metrics import log_loss
from sklearn.model_selection import cross_val_score
from sklearn.utils.estimator_checks import parametrize_with_checks

from fastnn import UpPropagation, UpPropagationClassifier
from fastnn.generative.evidence import weigh_costs

STRATEGIES = pytest.mark.parametrize("strategy", ["per_class", "joint"])


@parametrize_with_checks(
    [
        UpPropagationClassifier(),
        UpPropagationClassifier(UpPropagation(max_iter=30), strategy="joint"),
    ],
    expected_failed_checks=lambda _: {
        "check_sample_weight_equivalence_on_dense_data": "the prior is fitted on a sample of codes"
    },
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@STRATEGIES
@pytest.mark.parametrize("load", [load_iris, load_wine, load_breast_cancer])
def test_defaults_on_unscaled_tables_are_close_to_lda(strategy, load):
    X, y = load(return_X_y=True)
    ours = cross_val_score(UpPropagationClassifier(strategy=strategy, random_state=0), X, y)
    assert ours.mean() > cross_val_score(LinearDiscriminantAnalysis(), X, y).mean() - 0.03


@STRATEGIES
def test_fine_tuning_helps_on_digits(digits, strategy):
    X, y = digits
    plain, tuned = (
        UpPropagationClassifier(
            UpPropagation(8), strategy=strategy, fine_tuning_epochs=n, random_state=0
        ).fit(X[::2], y[::2])
        for n in (0, 40)
    )
    before, after = (log_loss(y[1::2], model.predict_proba(X[1::2])) for model in (plain, tuned))
    assert after < before


def test_joint_models_share_their_weights_and_generate_their_class(digits):
    X, y = digits[0][:600], digits[1][:600]
    network = UpPropagation(4, hidden_layer_sizes=30, max_iter=100)
    model = UpPropagationClassifier(network, strategy="joint", random_state=0).fit(X, y)
    for digit, generator in enumerate(model.estimators_):
        np.testing.assert_array_equal(generator.coefs_[1], model.estimators_[0].coefs_[1])
        assert np.mean(model.predict(generator.sample(30)) == digit) > 0.9


def test_the_costs_get_the_best_weights_that_are_not_negative(rng):
    labels, prior = rng.integers(3, size=500), np.array([0.2, 0.3, 0.5])
    costs = rng.normal(size=(500, 3, 4)) - np.eye(3)[labels, :, None] * [1, -1, 0.5, 0.2]

    def loss(weights):
        return log_loss(labels, softmax(np.log(prior) - costs @ weights, axis=1))

    best = minimize(loss, np.ones(4), bounds=[(0, None)] * 4).x
    np.testing.assert_allclose(weigh_costs(costs, labels, prior, np.ones(500)), best, atol=0.01)


def test_rows_with_gaps_are_classified(digits, rng):
    X, y = digits
    holed = np.where(rng.random(X.shape) < 0.3, np.nan, X)
    model = UpPropagationClassifier(random_state=0).fit(holed[::2], y[::2])
    assert model.score(holed[1::2], y[1::2]) > 0.9
