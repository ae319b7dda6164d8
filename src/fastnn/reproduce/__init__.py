"""Published experiments, redone. Each module's `run(folder, full)` writes figures and a CSV."""
