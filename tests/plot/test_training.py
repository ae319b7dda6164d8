import numpy as np
import pytest
from matplotlib import pyplot

from fastnn import MLPClassifier, plot
from fastnn.reproduce.backprop import nominal_network


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    pyplot.close("all")


def test_training_curves(digits):
    model = MLPClassifier(8, early_stopping=True, max_iter=5).fit(*digits)
    training, validation, best = plot.training_curves(model).lines
    assert list(training.get_ydata()) == model.loss_curve_
    assert list(validation.get_ydata()) == model.validation_loss_curve_
    assert best.get_xdata()[0] == model.best_iter_


def test_paths_lead_to_the_fitted_weights_and_leave_the_model_alone():
    model, p, y = nominal_network()
    solvers = {"L-M": {"solver": "lm"}, "descent": {"solver": "sgd", "learning_rate": 40}}
    ax = plot.error_surface(model, p, y, solvers=solvers, start=(7, 2), max_iter=5000, resolution=9)
    for path in ax.lines[:2]:
        np.testing.assert_allclose(path.get_xydata()[[0, -1]], [(7, 2), (10, 1)], atol=1e-3)
    np.testing.assert_array_equal(model.predict(p), y)


def test_a_weight_that_does_not_exist_is_refused():
    with pytest.raises(ValueError, match="two of the network's"):
        plot.error_surface(*nominal_network(), weights=[(0, 0, 0), (0, 0, 2)])
