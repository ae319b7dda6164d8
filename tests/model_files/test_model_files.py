import io
import json
import os
import pickle
from contextlib import suppress
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import BaseEstimator
from sklearn.pipeline import make_pipeline

import fastnn
from fastnn._core.catalog import MODELS
from fastnn._core.kernels import available_kernels
from fastnn.model_files import ModelFileError
from tests import zoo

FIXTURES = Path(__file__).parent / "fixtures"
pytestmark = pytest.mark.filterwarnings("ignore:.*patterns .* are not stable")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.npz"


@pytest.fixture
def saved(path):
    fastnn.save(zoo.fitted("SelfOrganizingMap"), path)
    return path


def reloaded(model, path):
    fastnn.save(model, path)
    return fastnn.load(path)


def assert_same(a, b):
    assert type(a) is type(b)
    if isinstance(a, BaseEstimator):
        assert_same(vars(a), vars(b))
    elif isinstance(a, dict):
        assert a.keys() == b.keys()
        assert_same([a[key] for key in a], [b[key] for key in a])
    elif isinstance(a, list | tuple):
        for one, other in zip(a, b, strict=True):
            assert_same(one, other)
    elif isinstance(a, np.random.Generator):
        assert_same(a.bit_generator.state, b.bit_generator.state)
    else:
        assert_array_equal(a, b, strict=True)


def rewrite(path, change):
    """Edit a file's header and arrays. Its checksums fit the result."""
    with np.load(path) as archive:
        arrays = dict(archive)
    header = json.loads(arrays.pop("header").item())
    change(header, arrays)
    np.savez(path, header=json.dumps(header).encode(), **arrays)


@zoo.every_model
def test_a_loaded_model_answers_and_trains_on_like_the_saved_one(name, path):
    model = zoo.fitted(name)
    joblib.dump(model, stream := io.BytesIO())
    stream.seek(0)
    copies = [reloaded(model, path), pickle.loads(pickle.dumps(model)), joblib.load(stream)]
    for copy in copies:
        assert_same(copy, model)
        assert_same(zoo.answers(copy), zoo.answers(model))
    zoo.train_on(model)
    for copy in copies:
        assert_same(zoo.train_on(copy), model)


@zoo.every_model
def test_an_unfitted_model_keeps_its_parameters(name, path):
    assert_same(reloaded(zoo.make(name), path), zoo.make(name))


@zoo.every_model
def test_a_file_is_the_same_from_any_kernels(name, path):
    def layout(kernel_set):
        with fastnn.use_kernels(kernel_set):
            fastnn.save(zoo.fitted(name), path)
        with np.load(path) as archive:
            return {k: (v.shape, v.dtype) for k, v in archive.items() if k != "header"}

    assert layout("reference") == layout(available_kernels()[-1])


@pytest.mark.parametrize("file", sorted(FIXTURES.glob("*/*.npz")), ids=lambda file: file.stem)
def test_files_of_every_release_still_open(file):
    model = fastnn.load(file)
    found = zoo.answers(model)
    for method, expected in json.loads((file.parent / "answers.json").read_text())[
        file.stem
    ].items():
        if found[method].dtype.kind == "f":
            assert_allclose(found[method][:3], expected, rtol=1e-5, atol=1e-8)
        else:
            assert found[method][:3].tolist() == expected
    zoo.train_on(model)


def test_every_model_has_a_fixture():
    assert {file.stem for file in FIXTURES.glob("*/*.npz")} == set(MODELS)


@pytest.mark.parametrize(
    "labels", [["b", "007"], [7, -1], [True, False], pd.Categorical(["é", "x"]), [2.0, 1.0]]
)
def test_labels_keep_their_type(labels, path):
    model = fastnn.LVQClassifier().fit([[0.0], [1.0]], labels)
    assert_same(reloaded(model, path).predict([[0.0], [1.0]]), model.predict([[0.0], [1.0]]))


def test_unusual_parameters(path):
    model = fastnn.MLPClassifier(
        (np.int64(3),),
        class_weight={0: 1.5, "a/b": 2},
        init=([np.eye(2, dtype="f4")], [[1j, float("inf")]]),
        random_state=np.random.Generator(np.random.Philox(1)),
    )
    assert_same(reloaded(model, path), model)
    model.set_params(random_state=np.random.RandomState(1))
    assert reloaded(model, path).random_state.rand() == model.random_state.rand()


@pytest.mark.parametrize(
    "array",
    [np.zeros((0, 3)), np.array(2.5), np.eye(3)[::2].T, np.array(["é", ""]), np.ones(2, ">f4")],
)
def test_numpy_reads_the_arrays_too(array, path):
    assert_array_equal(reloaded(fastnn.Adaline(init=array), path).init, array)
    with np.load(path) as archive:
        assert_array_equal(archive["init"], array)


def test_the_choice_of_output_is_kept(path):
    model = zoo.fitted("SelfOrganizingMap").set_output(transform="pandas")
    assert isinstance(zoo.answers(reloaded(model, path))["transform"], pd.DataFrame)


def test_functions_are_left_out_and_training_does_not_go_on_without_them(path):
    X, y = zoo.examples("MLPRegressor")
    model = zoo.make("MLPRegressor").set_params(solver="adam", warm_start=True)
    model.set_params(callback=lambda *_: False, augment=lambda X, rng: 2 * X).fit(X, y)
    with pytest.warns(UserWarning, match="(augment|callback) is a function"):
        loaded = reloaded(model, path)
    assert loaded.callback is None
    assert_array_equal(loaded.predict(X), model.predict(X))
    with pytest.raises(ValueError, match=r"set_params\(augment="):
        loaded.fit(X, y)
    assert_same(loaded.set_params(augment=model.augment).fit(X, y).coefs_, model.fit(X, y).coefs_)


def test_a_failed_save_leaves_the_old_file(saved, monkeypatch):
    before, model = saved.read_bytes(), zoo.fitted("SelfOrganizingMap")
    with pytest.raises(TypeError, match="Pipeline is not one"):
        fastnn.save(make_pipeline(model), saved)
    with pytest.raises(ValueError, match=r"inconsistent.*prototypes_"):
        fastnn.save(zoo.fitted("CompetitiveLayer").set_params(n_units=5), saved)

    def fill_the_disk(file, header):
        file.write(b"PK")
        raise OSError("No space left")

    monkeypatch.setattr(np.lib.format, "write_array_header_1_0", fill_the_disk)
    with pytest.raises(OSError, match="No space"):
        fastnn.save(model, saved)
    assert list(saved.parent.iterdir()) == [saved]
    assert saved.read_bytes() == before


def test_only_a_plain_file_is_replaced_and_errors_name_it(path):
    os.mkfifo(path)
    with pytest.raises(ValueError, match="not a plain file"):
        fastnn.save(fastnn.ART1(), path)
    assert path.is_fifo()
    with pytest.raises(FileNotFoundError, match=r"absent/m\.npz"):
        fastnn.save(fastnn.ART1(), path.parent / "absent" / "m.npz")


def test_no_cut_or_flipped_byte_changes_a_model_unnoticed(saved):
    whole, model = saved.read_bytes(), fastnn.load(saved)
    for place in range(0, len(whole), 47):
        saved.write_bytes(whole[:place])
        with pytest.raises(ValueError, match="damaged or cut short"):
            fastnn.load(saved)
        saved.write_bytes(whole[:place] + bytes([whole[place] ^ 0x55]) + whole[place + 1 :])
        with suppress(ModelFileError):
            assert_same(fastnn.load(saved), model)


def test_a_large_file_is_read_and_checked_on_threads(path):
    model = fastnn.Adaline(init=(np.arange(3e5), np.arange(3e5)[::-1]))
    assert_same(reloaded(model, path), model)
    damaged = bytearray(path.read_bytes())
    damaged[-10_000] ^= 1
    path.write_bytes(damaged)
    with pytest.raises(ValueError, match="damaged"):
        fastnn.load(path)


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def test_foreign_files_are_refused_and_no_pickle_is_run(saved, tmp_path):
    trap, other = Trap(tmp_path / "sprung"), tmp_path / "other.npz"
    rewrite(saved, lambda _, arrays: arrays.update(prototypes_=np.array([trap])))
    with pytest.raises(ValueError, match="damaged"):
        fastnn.load(saved)
    for write in (
        lambda: other.write_bytes(pickle.dumps(trap)),
        lambda: np.savez(other, x=[1]),
        lambda: np.savez(other, header=np.array([trap])),
    ):
        write()
        with pytest.raises(ValueError, match="not a fastnn model file"):
            fastnn.load(other)
    assert not trap.path.exists()


@pytest.mark.parametrize(
    "change",
    [
        lambda _, arrays: arrays.update(prototypes_=arrays["prototypes_"][:-1]),
        lambda _, arrays: arrays.update(scale_=arrays["scale_"] * np.nan),
        lambda _, arrays: arrays.pop("prototypes_"),
        lambda header, _: header["model"]["attributes"].pop("shape_"),
        lambda header, _: header["model"]["attributes"].update(n_features_in_=5),
        lambda header, _: header["model"]["attributes"].update(__class__=1),
        lambda header, _: header["model"]["parameters"].update(metric="taxi"),
    ],
)
def test_an_inconsistent_file_is_refused_at_load(saved, change):
    rewrite(saved, change)
    with pytest.raises(ValueError, match="is inconsistent"):
        fastnn.load(saved)


@pytest.mark.parametrize(
    "change",
    [
        lambda header, _: header.update(version=2),
        lambda header, _: header["model"].update({"class": "load"}),
        lambda header, _: header["model"]["parameters"].update(invention=1),
        lambda header, _: header["model"]["parameters"].update(init={"tensor": 1}),
    ],
)
def test_a_newer_file_asks_for_an_upgrade(saved, change):
    rewrite(saved, change)
    with pytest.raises(ValueError, match=r"(?i)upgrade"):
        fastnn.load(saved)
