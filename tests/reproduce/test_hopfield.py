import csv

import pytest

from fastnn.reproduce import hopfield


def test_the_simulations_agree_with_the_theory(tmp_path):
    pytest.importorskip("matplotlib")
    hopfield.run(tmp_path, full=False)

    def table(name):
        return list(csv.DictReader((tmp_path / f"hopfield_{name}.csv").read_text().splitlines()))

    for row in table("bit_errors"):
        assert float(row["simulated"]) == pytest.approx(float(row["theory"]), rel=0.25)
    largest = {row["load"]: row for row in table("collapse")}
    assert float(largest["0.12"]["overlap"]) == pytest.approx(
        float(largest["0.12"]["theory"]), abs=0.01
    )
    assert float(largest["0.18"]["recalled"]) < 0.1
    assert [row["stable"] for row in table("digits")][::2] == ["0", "10"]
    assert len(list(tmp_path.glob("*.png"))) == 2
