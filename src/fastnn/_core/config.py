"""A report of the installation, for bug reports and benchmarks."""

import platform
from importlib.metadata import version

from fastnn._core.kernels import active_kernels, available_kernels
from fastnn._core.threads import available_cores


def show_config() -> None:
    """Print the versions, the kernel sets and the number of threads in use."""
    report = {
        "fastnn": version("fastnn"),
        "kernels": f"{active_kernels()} (available: {', '.join(available_kernels())})",
        "threads": available_cores(),
        "platform": platform.platform(),
        "python": platform.python_version(),
        **{name: version(name) for name in ("numpy", "scipy", "scikit-learn")},
    }
    for name, value in report.items():
        print(f"{name:<13}{value}")
