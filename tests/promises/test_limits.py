"""Large jobs: those that cannot fit are refused, and the others hold little and index far."""

import tracemalloc

import numpy as np
import pytest

import fastnn
from tests.promises.variants import every
from tests.zoo import train

X, y = np.random.default_rng(0).random((12, 4)).round(), np.arange(12) % 2
TALL = np.ones((1_000_000, 1))
TOO_LARGE = {
    "components": lambda: fastnn.UpPropagation(10**7).fit(X),
    "generating layers": lambda: fastnn.UpPropagation(hidden_layer_sizes=(10**6, 10**6)).fit(X),
    "wide layer": lambda: fastnn.UpPropagation(hidden_layer_sizes=10**6).fit(X),
    "samples": lambda: fastnn.UpPropagation(2).fit(X).sample(10**12),
    "inversion path": lambda: fastnn.UpPropagation(2).fit(X).inversion_path(X, 10**12),
    "copies": lambda: fastnn.MLPRegressor(augment=fastnn.augment.RandomAffine((2, 2), 10**11)).fit(
        X, y
    ),
    "layers": lambda: fastnn.MLPClassifier((10**6, 10**6)).fit(X, y),
    "units": lambda: fastnn.CompetitiveLayer(10**12).fit(X),
    "map": lambda: fastnn.SelfOrganizingMap((10**6, 10**6)).fit(X),
    "distances": lambda: (
        fastnn.CompetitiveLayer(len(TALL), init=TALL, max_iter=0).fit(TALL[:1]).transform(TALL)
    ),
    "couplings": lambda: fastnn.Hopfield().fit(TALL.T),
    "trace": lambda: fastnn.Hopfield().fit(X[:1]).recall(X, 1, max_iter=10**12, trace=True),
    "associations": lambda: fastnn.LinearAssociator().fit(TALL.T, TALL.T),
    "Hebbian associations": lambda: fastnn.LinearAssociator("hebb").fit(TALL.T, TALL.T),
    "instars": lambda: fastnn.Instar().fit(TALL.T, unconditioned=TALL.T),
    "neurons": lambda: fastnn.Adaline().fit(TALL.T, TALL.T),
    "taps": lambda: fastnn.LMSFilter(10**12).process(y, y),
    "competition": lambda: fastnn.HammingNetwork().fit(X).competition_path(X[0], 10**12),
}
MANY_UNITS = {
    "hidden_layer_sizes": 300,
    "n_units": 300,
    "shape": (10, 30),
    "prototypes_per_class": 100,
}


@pytest.mark.parametrize("job", TOO_LARGE)
def test_a_job_that_cannot_fit_is_refused_with_its_size(job):
    with pytest.raises(MemoryError, match=r"needs about [\d,.]+ GB"):
        TOO_LARGE[job]()


@every(lambda variant: variant.mode in ("deep", "lbfgs", "noisy", "batch", "conscience", "glvq"))
def test_no_table_of_rows_by_units_is_held(variant):
    n_rows = 30_000
    model, data = variant.make(max_iter=1, **MANY_UNITS), variant.data(n_rows, 4, np.float32)
    tracemalloc.start()
    try:
        train(model, *data)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < n_rows * 300 * 4 / 2


@pytest.fixture(scope="module")
def vast():
    """More than 2**31 values. Pages that are never written take no memory."""
    try:
        table = np.zeros((2**21 + 2, 2**10), np.float32)
    except MemoryError:
        pytest.skip("needs 9 GB of address space")
    table[-1] = 1
    return table


@pytest.mark.parametrize(
    "model",
    [
        fastnn.Adaline("exact"),
        fastnn.MLPRegressor(1, random_state=0),
        fastnn.CompetitiveLayer(2, random_state=0),
        fastnn.HammingNetwork(),
        fastnn.UpPropagation(1, output_activation="identity"),
    ],
    ids=lambda model: type(model).__name__,
)
def test_answers_reach_past_two_billion_values(model, vast):
    model.fit(vast[-2:], [0, 1])
    answer = getattr(model, "predict", None) or model.transform
    found = answer(vast)
    assert found[-1] != found[-2]
    np.testing.assert_allclose(found[[0, -1]], answer(vast[-2:]), atol=1e-4)


def test_training_reaches_past_two_billion_values(vast):
    layer = fastnn.CompetitiveLayer(2, init=0.9 * vast[-2:], max_iter=1).fit(vast)
    np.testing.assert_allclose(layer.prototypes_, vast[-2:], atol=1e-6)


def test_associations_reach_past_two_billion_values(vast):
    instar = fastnn.Instar().fit(vast, unconditioned=vast[:, 0])
    np.testing.assert_array_equal(instar.weights_, vast[-1:])
    assert instar.predict(vast)[-2:].tolist() == [[0], [1]]
