from tests.twins import SIZES, assert_twins


def test_spread_seeds(build, dtype, rng):
    """Whole numbers add up exactly, so that both sides settle close calls alike."""
    for n_points, width in *zip(SIZES, rng.permutation(SIZES), strict=True), (3000, 90):
        points, weights = rng.integers(3, size=(n_points, width)), rng.integers(1, 4, n_points)
        draws = rng.random((rng.choice([1, 20]), rng.choice([1, 3, 9])))
        assert_twins(
            "seeds.spread_seeds", dtype, points.astype(dtype), weights.astype(dtype), draws
        )
