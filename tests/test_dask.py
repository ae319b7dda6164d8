import os
import signal

import dask
import dask.array as da
import numpy as np
import pandas as pd
import pytest
from dask.callbacks import Callback
from distributed import Client, LocalCluster, wait
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone

import fastnn
from fastnn._core.lazy import ROW_BY_ROW
from fastnn.cli import main
from tests import zoo

CHUNKS = ((0, 700, 1, *[100] * 12, 99), (2, 3))


@pytest.fixture
def X(rng):
    return rng.normal(size=(2000, 5)) + 3 * rng.normal(size=(6, 5))[rng.integers(6, size=2000)]


class NothingComputed(Callback):
    def _start(self, graph):
        pytest.fail("A Dask array was computed.")


def assert_fits_alike(model, X, lazy, sample_weight=None):
    expected = clone(model).set_params(callback=None).fit(X, sample_weight=sample_weight)
    model.fit(lazy, sample_weight=sample_weight)
    rtol = 1e-4 if X.dtype == np.float32 else 1e-10
    assert_allclose(model.prototypes_, expected.prototypes_, rtol, rtol, strict=True)
    assert_allclose(model.loss_curve_, expected.loss_curve_, rtol)


@pytest.mark.parametrize("name", [name for name in zoo.MODELS if name != "LMSFilter"])
def test_every_model_answers_lazily(name):
    X, y = zoo.examples(name)
    model = zoo.train(zoo.make(name), X, y)
    for method in (getattr(model, each) for each in ROW_BY_ROW if hasattr(model, each)):
        rows = X[:, :2] if method.__name__ == "inverse_transform" else X
        rows = np.where(rows < 0.1, np.nan, rows) if method.__name__ == "impute" else rows
        with NothingComputed():
            lazy = method(da.from_array(rows, ((2, 0, len(X) - 2), 5)))
        expected, found = method(rows), lazy.compute()
        assert (lazy.shape, lazy.dtype) == (expected.shape, expected.dtype)
        (assert_allclose if expected.dtype.kind == "f" else assert_array_equal)(found, expected)


@pytest.mark.parametrize("name", zoo.MODELS)
def test_any_other_fit_refuses_by_name(name):
    (X, y), model = zoo.examples(name), zoo.make(name)
    if "mode" in model.get_params():
        model.set_params(mode="online")
    advice = "process" if name == "LMSFilter" else "partial_fit"
    with NothingComputed(), pytest.raises(TypeError, match=f"{name} .* Dask array.*{advice}"):
        zoo.train(model, da.from_array(X), y)


@zoo.every_model
def test_a_model_passes_through_dask_with_its_fitted_state(name):
    model = zoo.fitted(name)
    returned, _ = dask.compute(model, da.ones(1))
    assert vars(returned).keys() == vars(model).keys()


def test_a_lazy_answer_is_that_of_the_model_at_the_call(X):
    model = fastnn.CompetitiveLayer(random_state=0).fit(X).set_output(transform="pandas")
    rows = da.from_array(X, 500)
    expected, lazy = model.transform(X[X[:, 0] > 0]), model.transform(rows[rows[:, 0] > 0])
    model.prototypes_ += 1
    assert_allclose(lazy.compute(), expected)
    with pytest.raises(ValueError, match="4 features"):
        model.predict(rows[:, 1:])


def test_a_second_stimulus_goes_block_by_block():
    X, y = zoo.examples("Outstar")
    model = fastnn.Outstar(0.1).fit(X, unconditioned=y)
    assert_allclose(model.predict(da.from_array(X, 7), unconditioned=-y), model.predict(X, -y))


@pytest.mark.parametrize(
    "model",
    [
        fastnn.SelfOrganizingMap(standardize=True, max_iter=3, random_state=0),
        fastnn.SelfOrganizingMap(4, metric="cosine", init="sample", max_iter=3, random_state=0),
        fastnn.CompetitiveLayer(max_iter=3, random_state=0),
    ],
)
def test_batch_training_equals_the_local_one(model, X, rng, dtype):
    X, weights = X.astype(dtype), rng.integers(3, size=len(X))
    assert_fits_alike(model, X, da.from_array(X, CHUNKS), weights if dtype == "float64" else None)


def test_gaps_sparse_blocks_and_unknown_lengths(X):
    model = fastnn.SelfOrganizingMap((2, 2), max_iter=2, random_state=0)
    assert_fits_alike(model, X, da.from_array(X, 600).map_blocks(sparse.csr_matrix))
    X[1500:, 2] = np.nan
    rows = da.from_array(X, 600)
    assert_fits_alike(model, X[X[:, 0] > 0], rows[rows[:, 0] > 0])
    assert model.quantization_error(rows) == pytest.approx(model.quantization_error(X))
    assert model.topographic_error(rows) == pytest.approx(model.topographic_error(X))
    assert_array_equal(model.hits(rows), model.hits(X))
    assert_array_equal(model.fit_predict(rows), model.predict(X))
    with pytest.raises(ValueError, match="NaN"):
        fastnn.CompetitiveLayer().fit(rows)


@pytest.fixture(scope="module")
def cluster_client(tmp_path_factory):
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    folder = tmp_path_factory.mktemp("workers")
    with (
        # Dask copies a block to an idle worker if it expects that to be quicker than waiting.
        dask.config.set({"distributed.scheduler.bandwidth": "10kB"}),
        LocalCluster(n_workers=2, local_directory=folder, **options) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture
def client(cluster_client):
    with dask.config.set(scheduler=cluster_client), cluster_client.as_current():
        yield cluster_client


def test_an_experiment_gives_the_local_results(client, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "e.toml").write_text(
        "seeds = 3\ndata.builtin = 'iris'\n[[models]]\nmodel = 'CompetitiveLayer'\n"
        "grid.n_units = [0, 4]\nset.init = 'sample'"
    )
    expected = fastnn.experiments.run("e.toml", "here", jobs=1).runs
    monkeypatch.setattr("fastnn.experiments.on_this_machine", None)
    assert main(["run", "e.toml", "--scheduler", client.scheduler.address]) == 1
    found = pd.read_csv("results/e/results.csv")
    assert_allclose(found.score, expected.score)
    assert found.error.notna().tolist() == [True] * 3 + [False] * 3


def test_only_weights_and_sums_travel(client):
    def bytes_sent(dask_worker):
        return dask_worker.transfer_outgoing_bytes_total

    rows = da.random.default_rng(0).normal(size=(200_000, 8), chunks=(25_000, 8)).persist()
    wait(rows)
    before = sum(client.run(bytes_sent).values())
    fastnn.CompetitiveLayer(init=np.eye(8), max_iter=2).fit(rows)
    assert 0 < sum(client.run(bytes_sent).values()) - before < rows.nbytes / 100


def test_a_fit_survives_the_death_of_a_worker(client, X):
    rows = da.from_array(X, 250).map_blocks(np.copy).persist()
    wait(rows)
    victim = max(client.has_what().items(), key=lambda item: len(item[1]))[0]
    pid = client.run(os.getpid)[victim]

    def kill(_, epoch):
        if epoch == 2:
            os.kill(pid, signal.SIGKILL)

    model = fastnn.SelfOrganizingMap((3, 4), max_iter=4, random_state=0, callback=kill)
    assert_fits_alike(model, X, rows)
    assert victim not in client.nthreads()
    assert_array_equal(model.predict(rows).compute(), model.predict(X))
