"""Up-propagation. Only its linear form and imputing have a peer library."""

from functools import partial

import numpy as np
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis
from sklearn.impute import KNNImputer

from bench.sweep.cases import Race, case, log_uniform, with_gaps
from fastnn import UpPropagation, UpPropagationClassifier


def n_components(X, rng):
    return log_uniform(rng, 1, min(48, X.shape[1] - 1))


def pixels(X):
    return np.clip(X / X.std() + 0.3, 0, 1)


@case(most_values=20_000_000)
def linear(X, y, rng):
    k = n_components(X, rng)
    ours, peer = UpPropagation(k, standardize=False), PCA(k)
    yield Race("linear fit", partial(ours.fit, X), "PCA", partial(peer.fit, X))
    for solver in ["randomized", "covariance_eigh"][: 1 + (X.shape[1] <= 1000)]:
        other = partial(PCA(k, svd_solver=solver).fit, X)
        yield Race("linear fit", partial(ours.fit, X), f"PCA, {solver}", other, has_reference=False)
    for method in "transform", "score_samples":
        calls = (partial(getattr(model, method), X) for model in (ours, peer))
        yield Race(f"linear {method}", next(calls), "PCA", next(calls))
    codes = ours.transform(X)
    calls = (partial(model.inverse_transform, codes) for model in (ours, peer))
    yield Race("linear inverse_transform", next(calls), "PCA", next(calls))


@case(most_values=3_000_000)
def nonlinear(X, y, rng):
    X, k = pixels(X), n_components(X, rng)
    hidden = [log_uniform(rng, 4, 200) for _ in range(rng.integers(3))]
    name = "-".join(map(str, [k, *hidden]))
    model = UpPropagation(k, hidden_layer_sizes=hidden, output_activation="logistic", tol=0)
    for solver, max_iter in ("online", 1), ("armijo", 30), ("adam", 30):
        model.set_params(solver=solver, max_iter=max_iter, random_state=0)
        yield Race(f"{name} fit {solver}", partial(model.fit, X[: 2000 if max_iter == 1 else None]))
    for method in "transform", "score_samples":
        yield Race(f"{name} {method}", partial(getattr(model, method), X[:20_000]))
    yield Race(f"{name} inverse_transform", partial(model.inverse_transform, model.embedding_))
    yield Race(f"{name} sample", partial(model.sample, len(X)))
    yield Race(f"{name} inversion_path", partial(model.inversion_path, X[:100], 100))


@case(most_values=300_000)
def missing(X, y, rng):
    k, X = n_components(X, rng), X[:5000]
    for name, holed in ("table", with_gaps(X)), ("pixels", with_gaps(pixels(X))):
        model = UpPropagation(k, random_state=0)
        yield Race(
            f"{name} {k} fit and impute",
            lambda model=model, holed=holed: model.fit(holed).impute(holed),
            "KNNImputer",
            partial(KNNImputer().fit_transform, holed),
        )


@case(most_values=2_000_000)
def classifier(X, y, rng):
    ours = UpPropagationClassifier(random_state=0)
    peer = QuadraticDiscriminantAnalysis(solver="eigen", shrinkage=0.1)
    yield Race("classifier fit", partial(ours.fit, X, y), "QDA", partial(peer.fit, X, y))
    for method in "predict", "predict_proba":
        calls = (partial(getattr(model, method), X) for model in (ours, peer))
        yield Race(f"classifier {method}", next(calls), "QDA", next(calls))
