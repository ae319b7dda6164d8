"""A first look: digits rebuilt from a few hidden variables, beside PCA."""

import time
from pathlib import Path

import numpy as np
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA
from sklearn.model_selection import train_test_split

import fastnn
from fastnn.reproduce.report import new_figure, print_table, save_figure

N_SHOWN = 14


def run(folder: Path, data: str) -> None:
    if data == "usps":
        k, (train, _, test, _) = 16, fastnn.datasets.fetch_usps()
    else:
        pixels = (load_digits().data / 16).astype(np.float32)
        k, (train, test) = 8, train_test_split(pixels, random_state=0)
    n = train.shape[1]
    models = {
        f"PCA, {k} components": PCA(k),
        f"up-propagation {n}-{k}": fastnn.UpPropagation(k, random_state=0, verbose=True),
        f"up-propagation {n}-128-{k}": fastnn.UpPropagation(
            k, hidden_layer_sizes=(128,), random_state=0, verbose=True
        ),
    }
    print(f"Learning {len(train):,} digits of {n} pixels, to rebuild {len(test):,} unseen ones.")
    table, pictures = [], {"unseen digits": test[:N_SHOWN]}
    for name, model in models.items():
        start = time.perf_counter()
        model.fit(train)
        seconds = time.perf_counter() - start
        rebuilt = model.inverse_transform(model.transform(test))
        error = float(np.mean((rebuilt - test) ** 2))
        table.append({"model": name, "test error per pixel": error, "fit": f"{seconds:.3f} s"})
        pictures[name] = rebuilt[:N_SHOWN].clip(0, 1)
    print()
    print_table(table)

    try:
        figure = new_figure(10, 4.2)
    except ModuleNotFoundError as missing:
        print(f"No picture: {missing}")
        return
    for ax, (name, images) in zip(figure.subplots(len(pictures)), pictures.items(), strict=True):
        fastnn.plot.gallery(images, n_columns=N_SHOWN, ax=ax).set_title(name, loc="left")
    save_figure(figure, folder / "demo.png")
