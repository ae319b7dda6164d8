"""Adam's heat: the factor of its rates, which is held and then cooled to almost nothing."""

import sys
from typing import Any

AFTER_A_RISE, AFTER_A_FALL = 0.87, 1.02
LEAST_HEAT = 0.005


class Thermostat:
    """If the cost stops falling, the cooling comes early. The state is kept in `progress`.

    One layer in full batches has a steady cost. A rise then means that the steps overshoot, and
    lowers the ceiling of the heat at once; so the final cooling can be short.
    """

    def __init__(
        self, progress: dict[str, Any], schedule: int, tol: float, deep: bool, n_batches: int
    ) -> None:
        self.progress, self.tol, self.is_steady = progress, tol, n_batches == 1 and not deep
        self.patience = 40 if deep else 10
        self.hot_until, self.end = progress.get("cooling", (schedule // 3, schedule))
        self.best, self.best_epoch = progress.get("best", (0.0, 0))
        self.ceiling, self.last = progress.get("ceiling", (1.0, sys.float_info.max))

    def heat(self, epoch: int) -> float:
        return max(LEAST_HEAT, min(self.ceiling, (self.end - epoch) / (self.end - self.hot_until)))

    def record(self, epoch: int, cost: float, may_wind_up: bool) -> None:
        if self.is_steady:
            factor = AFTER_A_RISE if cost > self.last else AFTER_A_FALL
            self.ceiling = min(1, self.ceiling * factor)
        least_fall = self.tol * (self.patience if self.is_steady else 1)
        # The first steps raise the cost of a good start, so the record begins after them.
        if epoch <= self.patience or cost < self.best * (1 - least_fall):
            self.progress["best"] = self.best, self.best_epoch = cost, epoch
        elif self.tol and may_wind_up and epoch - self.best_epoch >= self.patience:
            self._wind_up(epoch)
        self.progress["ceiling"], self.last = (self.ceiling, cost), cost

    def _wind_up(self, epoch: int) -> None:
        if self.is_steady:
            end, is_sooner = epoch + 20, epoch + 20 < self.end
        else:
            end, is_sooner = 2 * epoch, epoch < self.hot_until
        if is_sooner:
            self.ceiling = self.heat(epoch)
            self.progress["cooling"] = self.hot_until, self.end = epoch, end
