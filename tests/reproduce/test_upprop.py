import csv

import numpy as np
import pytest

import fastnn
from fastnn.cli import main
from fastnn.reproduce.upprop import paper


def test_demo(tmp_path, capsys):
    assert main(["demo", "-o", str(tmp_path)]) == 0
    output, progress = capsys.readouterr()
    pca, shallow, deep = (
        float(line.split()[-3]) for line in output.splitlines() if line.endswith(" s")
    )
    assert deep < shallow < pca
    assert "epoch" in progress
    assert (tmp_path / "demo.png").read_bytes().startswith(b"\x89PNG")


def test_the_papers_experiments(usps, tmp_path, monkeypatch):
    monkeypatch.setattr(paper, "SIZES", (9,))
    assert main(["reproduce", "upprop", "-o", str(tmp_path)]) == 0
    with (tmp_path / "upprop.csv").open() as file:
        test = {row["model"]: float(row["test"]) for row in csv.DictReader(file)}
    assert test["PCA"] == pytest.approx(0.03411, abs=1e-5)
    assert test["256-n"] < 0.025
    assert len(list(tmp_path.glob("*.png"))) == 4


def test_gallery_tiles_images_row_by_row():
    sheet = fastnn.plot.gallery(np.arange(6).reshape(3, 2), (1, 2)).images[0].get_array().filled(-1)
    np.testing.assert_array_equal(sheet, [[0, 1, -1, 2, 3], [-1] * 5, [4, 5, -1, -1, -1]])
    with pytest.raises(ValueError, match="image_shape"):
        fastnn.plot.gallery(np.zeros((2, 5)))


def test_the_manifold_has_the_mean_code_at_its_centre(digits):
    model = fastnn.UpPropagation(3, max_iter=5, random_state=0).fit(digits[0])
    sheet = fastnn.plot.manifold(model, size=3).images[0].get_array()
    centre = model.inverse_transform([model.anchors_.mean(axis=0)])
    np.testing.assert_allclose(sheet[9:17, 9:17].ravel(), centre[0])
