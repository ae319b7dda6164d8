import csv

from fastnn.reproduce import backprop


def test_the_books_findings_hold(tmp_path, monkeypatch):
    monkeypatch.setattr(backprop, "STARTS", [(-4, -4), (12, 4)])
    backprop.run(tmp_path, full=False)
    fits, race = (
        list(csv.reader((tmp_path / f"backprop_{name}.csv").read_text().splitlines()))[1:]
        for name in ("fits", "race")
    )
    best, share, between = ([float(row[column]) for row in fits] for column in (4, 5, 6))
    assert [loss < 1e-4 for loss in best[:8]] == [1, 1, 1, 0, 0, 0, 1, 1]
    assert share[9] < 0.5 < share[8]
    assert between[11] > 10 * between[10] > between[13]
    epochs = {solver: float(median) for solver, _, median in race}
    assert epochs["conjugate gradient"] < epochs["momentum"] < epochs["steepest descent"]
    assert len(list(tmp_path.glob("*.png"))) == 2
