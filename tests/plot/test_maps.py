import numpy as np
import pytest
from matplotlib import pyplot
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.datasets import load_iris

from fastnn import LVQClassifier, SelfOrganizingMap, plot

X, y = load_iris(return_X_y=True, as_frame=True)


@pytest.fixture
def ax():
    yield pyplot.subplots()[1]
    pyplot.close("all")


@pytest.mark.parametrize("shape", [(3, 7), (7, 3)])
@pytest.mark.parametrize(("topology", "sides"), [("hexagonal", 6), ("rectangular", 4)])
def test_cells_tile_an_oblong_map(ax, shape, topology, sides):
    som = SelfOrganizingMap(shape, topology=topology).fit(X)
    assert plot.u_matrix(som, ax=ax) is ax
    (cells,) = ax.collections
    corners = np.array([path.vertices[:-1] for path in cells.get_paths()])
    assert corners.shape == (21, sides, 2)
    assert_allclose(corners.mean(axis=1), som.grid_, atol=1e-12)
    assert_array_equal(cells.get_array(), som.u_matrix().ravel())
    # The middle unit shares each of its corners with every cell that meets there.
    meeting = np.isclose(corners[10, :, None, None], corners).all(axis=-1).sum(axis=(1, 2))
    assert_array_equal(meeting, 3 if sides == 6 else 4)


def test_hits_and_labels(ax):
    som = SelfOrganizingMap((5, 9)).fit(X)
    assert_array_equal(plot.hits(som, X).collections[0].get_array(), som.hits(X).ravel())
    names = np.array(["setosa", "versicolor", "virginica"])[y]
    legend = plot.unit_labels(som, X, names, ax=ax).get_legend()
    color_of = {patch.get_label(): patch.get_facecolor()[:3] for patch in legend.get_patches()}
    faces = ax.collections[0].get_facecolors()
    assert_allclose(faces[:, :3], [color_of[name] for name in som.unit_labels(X, names).flat])
    assert_array_equal(faces[:, 3] < 1, som.hits(X).ravel() == 0)
    with pytest.raises(ValueError, match="one value per unit"):
        plot.unit_labels(som, np.zeros((9, 5)))


def test_component_planes(ax):
    som = SelfOrganizingMap((3, 4)).fit(X)
    assert [panel.get_title() for panel in plot.component_planes(som)] == list(X.columns)
    panels = plot.component_planes(som, ["petal width (cm)", 1], ax=ax)
    assert_array_equal([p.collections[0].get_array() for p in panels], som.prototypes_.T[[3, 1]])


def test_net_joins_neighbours(ax):
    som = SelfOrganizingMap((2, 3), topology="hexagonal").fit(X)
    segments = plot.map_net(som, X, features=(2, 0), ax=ax).collections[0].get_segments()
    pairs = [(0, 1), (0, 3), (1, 2), (1, 3), (1, 4), (2, 4), (2, 5), (3, 4), (4, 5)]
    assert_array_equal(segments, som.prototypes_[:, [2, 0]][pairs])


@pytest.mark.filterwarnings("error")
def test_regions_have_the_colour_of_their_prototypes(ax):
    petals = X.iloc[:, 2:]
    lvq = LVQClassifier(prototypes_per_class=1, random_state=0).fit(petals, y)
    (image,) = plot.decision_regions(lvq, petals, y, ax=ax).images
    low, high = np.reshape(image.get_extent(), (2, 2)).T
    for prototype, markers in zip(lvq.prototypes_, ax.collections[1:], strict=True):
        column, row = ((prototype - low) / (high - low) * 500).astype(int)
        assert_allclose(image.get_array()[row, column, :3], markers.get_facecolor()[0, :3])
    with pytest.raises(ValueError, match="two features"):
        plot.decision_regions(LVQClassifier().fit(X, y))


def test_the_net_takes_column_names_and_sparse_rows(ax):
    som = SelfOrganizingMap((3, 4)).fit(X)
    plot.map_net(som, sparse.csr_array(X), features=X.columns[[3, 1]], ax=ax)
    assert_array_equal(ax.lines[0].get_xydata(), X.iloc[:, [3, 1]])
    assert ax.get_xlabel() == X.columns[3]
    with pytest.raises(ValueError, match="no feature 'colour'"):
        plot.map_net(som, features=[0, "colour"], ax=ax)
