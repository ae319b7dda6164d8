from sklearn.utils.estimator_checks import parametrize_with_checks

from fastnn import MLPClassifier, MLPRegressor


def expected_failures(model):
    if model.solver == "adam":
        return {"check_sample_weight_equivalence_on_dense_data": "repeated rows make other batches"}
    return {}


@parametrize_with_checks(
    [
        MLPRegressor(3, max_iter=10),
        MLPClassifier(3, max_iter=10),
        MLPRegressor(20, solver="adam", max_iter=30),
        MLPClassifier(20, solver="adam", max_iter=30, learning_rate=0.03),
    ],
    expected_failed_checks=expected_failures,
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)
