"""What the user chose about the method."""

from dataclasses import dataclass
from typing import Literal

Method = Literal["cva", "mad", "index", "given"]
Target = Literal["burn", "flood", "vegetation_loss"]
SarUnit = Literal["amplitude", "power", "db"]
Direction = Literal["both", "increase", "decrease"]

SIGNS: dict[Direction, int] = {"both": 0, "increase": 1, "decrease": -1}


@dataclass(frozen=True)
class Recipe:
    """The settings of the detector.

    The method `given` takes a ready-made difference image as it is. `published` is the method of Bruzzone and
    Fernández Prieto (2000): the plain magnitude and two free Gaussians. `threshold` overrules the fit, and `delta`
    replaces it by a fixed cut. `beta` is the weight of a neighbour's label: None for the default, 0 for none. `bands`
    are the names that sensors share, in the order of each date's values. `views` counts those that each side averages.
    """

    method: Method = "cva"
    target: Target | None = None
    sar: SarUnit | None = None
    direction: Direction = "both"
    normalize: bool = True
    published: bool = False
    alpha: float | None = None
    max_iter: int = 500
    tol: float = 1e-9
    threshold: float | None = None
    delta: float | None = None
    no_change_test: bool = True
    beta: float | None = None
    bands: tuple[str, ...] = ()
    find_clouds: bool = True
    views: tuple[int, ...] = (1, 1)

    @property
    def given_threshold(self) -> float | None:
        """The analyst's own, in the units of the difference image."""
        return self.threshold if self.delta is None else abs(self.delta)
