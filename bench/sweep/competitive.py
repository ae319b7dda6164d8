"""Competitive networks. A peer that is not installed is left out."""

from contextlib import redirect_stdout
from functools import cache, partial
from importlib import import_module
from importlib.util import find_spec

import numpy as np
from scipy import sparse
from sklearn.cluster import KMeans, kmeans_plusplus
from sklearn.impute import KNNImputer
from sklearn.metrics import pairwise_distances, pairwise_distances_argmin

from bench.sweep.cases import Race, case, log_uniform, with_gaps
from bench.test_competitive import lvq1_loop
from fastnn import ART1, CompetitiveLayer, HammingNetwork, LVQClassifier, SelfOrganizingMap
from fastnn.competitive.lvq_training import RULES

ONLINE_ROWS = 20_000


def beside(name, ours, library, make_call):
    """A race with the call that `make_call` makes of the imported library."""
    if not find_spec(library):
        return Race(name, ours)
    return Race(name, ours, library, make_call(import_module(library)))


def quietly(function, *arguments):
    with redirect_stdout(None):
        function(*arguments)


def draw_map(X, rng, **options):
    """A map's name, and the map, which starts from rows of X."""
    shape = 2 * log_uniform(rng, 1, 15), log_uniform(rng, 2, 30)
    start = np.resize(X[:1000], (*shape, X.shape[1]))
    start += 0.01 * rng.standard_normal(start.shape, X.dtype)
    return "{} x {}".format(*shape), partial(SelfOrganizingMap, shape, init=start, **options)


def fastersom(som, library):
    return library.SOM(
        *som.shape, som.max_iter, init=som.init.reshape(-1, som.init.shape[2]), metric=som.metric,
        device="cpu", batch_size=4096,
    )  # fmt: skip


def minisom(som, library):
    return library.MiniSom(
        *som.init.shape, neighborhood_function=som.neighborhood, topology=som.topology,
        activation_distance=som.metric,
    )  # fmt: skip


@case(most_values=6_000_000)
def batch_map(X, y, rng):
    name, make = draw_map(X, rng, max_iter=4)
    for metric in "euclidean", "cosine":
        som = make(metric=metric)
        yield beside(
            f"{name} fit {metric}", partial(som.fit, X), "fastersom",
            lambda library, som=som: partial(fastersom(som, library).fit, X),
        )  # fmt: skip
    for label, options in {
        "dot": {"metric": "dot"},
        "manhattan": {"metric": "manhattan"},
        "hexagonal torus": {"topology": "hexagonal", "toroidal": True},
        "bubble": {"neighborhood": "bubble"},
        "standardized": {"standardize": True},
    }.items():
        yield Race(f"{name} fit {label}", partial(make(**options).fit, X))
    yield Race(f"{name} fit weighted", partial(make().fit, X, sample_weight=1.0 + y))
    yield beside(
        f"{name} PCA start", partial(make(init="pca", max_iter=0).fit, X), "sklearn.decomposition",
        lambda library: partial(library.PCA(2).fit, X),
    )  # fmt: skip


@case(most_values=1_000_000)
def online_map(X, y, rng):
    X = X[:ONLINE_ROWS]
    name, make = draw_map(X, rng, mode="online", max_iter=1, random_state=0)
    som = make()
    yield beside(
        f"{name} online euclidean", partial(som.fit, X), "numbasom",
        lambda library: partial(quietly, library.SOM(som.shape).train, X, len(X)),
    )  # fmt: skip
    for key, value in [
        ("metric", "cosine"),
        ("metric", "manhattan"),
        ("neighborhood", "bubble"),
        ("neighborhood", "mexican_hat"),
        ("topology", "hexagonal"),
    ]:
        som = make(**{key: value})
        yield beside(
            f"{name} online {value}", partial(som.fit, X), "minisom",
            lambda library, som=som: partial(minisom(som, library).train, X, len(X)),
        )  # fmt: skip
    yield Race(f"{name} online dot", partial(make(metric="dot").fit, X))
    yield Race(f"{name} online conscience", partial(make(conscience=0.01).fit, X))
    yield Race(f"{name} partial_fit", lambda: make().partial_fit(X))


@case(most_values=6_000_000)
def readings(X, y, rng):
    name, make = draw_map(X, rng, max_iter=2)
    som = make().fit(X)

    def fitted_peer(method, arguments, library):
        peer = library.SOM.from_weights(som.prototypes_, *som.shape, device="cpu")
        return partial(getattr(peer, method), *arguments)

    for ours, theirs, arguments in [
        ("quantization_error", "quantization_error", [X]),
        ("topographic_error", "topographic_error", [X]),
        ("transform", "transform", [X[:20_000]]),
        ("u_matrix", "distance_map", []),
    ]:
        call = partial(getattr(som, ours), *arguments)
        yield beside(f"{name} {ours}", call, "fastersom", partial(fitted_peer, theirs, arguments))
    means = KMeans(len(som.prototypes_), init=som.prototypes_, max_iter=1).fit(som.prototypes_)
    for method, arguments in ("predict", [X]), ("winners", [X]), ("hits", [X]):
        call = partial(getattr(som, method), *arguments)
        yield Race(f"{name} {method}", call, "KMeans", partial(means.predict, X))
    yield Race(f"{name} unit_labels", partial(som.unit_labels, X, y))
    for metric in "cosine", "manhattan":
        other, arguments = make(metric=metric).fit(X[:1000]), (X[:20_000], som.prototypes_)
        for method, peer in (
            ("predict", pairwise_distances_argmin),
            ("transform", pairwise_distances),
        ):
            yield Race(
                f"{name} {method} {metric}", partial(getattr(other, method), arguments[0]),
                "scikit-learn", partial(peer, *arguments, metric=metric),
            )  # fmt: skip


@case(most_values=1_000_000)
def missing(X, y, rng):
    name, make = draw_map(X, rng, max_iter=2)
    X = with_gaps(X)
    som, some = make(), X[:5000]
    yield Race(f"{name} gaps batch", partial(som.fit, X))
    yield Race(f"{name} gaps impute", partial(som.impute, X))
    yield Race(f"{name} gaps online", partial(make(mode="online", max_iter=1).fit, X[:ONLINE_ROWS]))
    yield Race(
        "gaps default fit and impute", lambda: SelfOrganizingMap().fit(some).impute(some),
        "KNNImputer", partial(KNNImputer().fit_transform, some),
    )  # fmt: skip


@case(most_values=10_000_000)
def scattered(X, y, rng):
    density = log_uniform(rng, 5, 300) / 1000
    X = np.where(np.quantile(X[:1000], 1 - density) < X, X, 0)
    name, make = draw_map(X, rng, max_iter=2)
    name, X = f"{name} CSR {density:.1%}", sparse.csr_matrix(X)
    som, online, some = make(), make(mode="online", max_iter=1), X[:ONLINE_ROWS]
    size = (*som.shape, X.shape[1])
    yield beside(
        f"{name} batch", partial(som.fit, X), "sparse_som",
        lambda library: partial(library.BSom(*size).train, X.astype("float32"), 2),
    )  # fmt: skip
    yield beside(
        f"{name} online", partial(online.fit, some), "sparse_som",
        lambda library: partial(library.Som(*size).train, some.astype("float32"), some.shape[0]),
    )  # fmt: skip
    means = KMeans(len(som.prototypes_), init=som.prototypes_, max_iter=1).fit(som.prototypes_)
    for method, rows in ("predict", X), ("transform", some):
        calls = (partial(getattr(model, method), rows) for model in (som, means))
        yield Race(f"{name} {method}", next(calls), "KMeans", next(calls))


@case(most_values=6_000_000)
def layer(X, y, rng):
    k = min(log_uniform(rng, 2, 300), len(X) // 2)
    options = {"init": X[:k], "max_iter": 5, "tol": 0}
    calls = (partial(kind(k, **options).fit, X) for kind in (CompetitiveLayer, KMeans))
    yield Race(f"{k} units batch", next(calls), "KMeans", next(calls))
    start = CompetitiveLayer(k, max_iter=0, random_state=0)
    yield Race(
        f"{k} units k-means++", partial(start.fit, X),
        "scikit-learn", partial(kmeans_plusplus, X, k, random_state=0),
    )  # fmt: skip
    online = CompetitiveLayer(k, mode="online", init=X[:k], max_iter=1)
    yield beside(
        f"{k} units online", partial(online.fit, X), "numba",
        lambda numba: lvq1_peer(numba, X, 0 * y, np.arange(k), 1),
    )  # fmt: skip


@cache
def compiled_lvq1(numba):
    return numba.njit(lvq1_loop, fastmath=True)


def lvq1_peer(numba, X, y, start, n_epochs):
    """With one class, this is also the online Kohonen rule."""

    def train():
        order = np.concatenate([np.random.default_rng(0).permutation(len(X))] * n_epochs)
        compiled_lvq1(numba)(X, y, X[start], y[start], order, 0.03)

    compiled_lvq1(numba)(X, y, X[start], y[start], np.arange(2), 0.03)
    return train


@case(most_values=2_000_000)
def lvq(X, y, rng):
    each = log_uniform(rng, 1, 30)
    start = np.concatenate([np.flatnonzero(y == label)[:each] for label in np.unique(y)])
    make = partial(LVQClassifier, init=(X[start], y[start]), max_iter=3, standardize=False)
    name = f"{each} a class"
    yield beside(
        f"{name} lvq1", partial(make("lvq1").fit, X, y), "numba",
        lambda numba: lvq1_peer(numba, X, y, start, 3),
    )  # fmt: skip
    for rule in list(RULES)[1:]:
        some = slice(max(10**8 // X.shape[1] ** 2, 10) if rule == "gmlvq" else None)
        model = make(rule)
        yield Race(f"{name} {rule}", partial(model.fit, X[some], y[some]))
    yield Race(f"{name} gmlvq predict", partial(model.predict, X))
    model = LVQClassifier(prototypes_per_class=each, max_iter=0, random_state=0)
    yield Race(f"{name} start", partial(model.fit, X, y))
    yield Race(
        f"{name} predict", partial(model.predict, X),
        "scikit-learn", partial(pairwise_distances_argmin, X, model.prototypes_),
    )  # fmt: skip
    yield Race(f"{name} decision_function", partial(model.decision_function, X))


@case(most_values=10_000_000)
def binary(X, y, rng):
    k, bits = log_uniform(rng, 2, 500), X > 0
    signs = np.where(bits, 1, -1).astype(X.dtype)
    network, stored = HammingNetwork().fit(signs[:k]), signs[:k].T
    for kind, rows in ("numbers", signs), ("booleans", bits):
        yield Race(
            f"Hamming {k} predict {kind}", partial(network.predict, rows),
            "NumPy", lambda rows=rows: (rows @ stored).argmax(axis=1),
        )  # fmt: skip
    path = partial(network.competition_path, signs[-1])
    yield Race(f"Hamming {k} competition_path", path, has_reference=False)
    art = ART1(rng.uniform(0.2, 0.8), max_units=k, max_iter=2)
    yield Race(f"ART1 {k} fit", partial(art.fit, bits[:ONLINE_ROWS]))
    yield Race(f"ART1 {k} predict", partial(art.predict, bits))
