"""A survey's areas in words, for the terminal and the review page."""

from typing import Any

from geochange.core.accuracy import CLASSES
from geochange.workflow.assess import Survey


class Sizes:
    """One `unit` for all the areas of a survey."""

    def __init__(self, survey: Survey) -> None:
        size = max(survey.changed_area.value, survey.changed_area.ci95)
        unit, scale = ("km²", 1e6) if size >= 1e6 else ("ha", 1e4) if size >= 1e4 else ("m²", 1)
        self.unit, self._scale = (unit, scale) if survey.georeferenced else ("pixels", 1)

    def __call__(self, *numbers: float) -> str:
        """An area, or an area and half its interval."""
        return " ± ".join(f"{number / self._scale:,.{2 if self._scale > 1 else 0}f}" for number in numbers)


def area_in_words(survey: Survey) -> dict[str, Any]:
    sizes, found, area = Sizes(survey), survey.estimates, survey.changed_area
    rows = [["The mask shows", f"{sizes(survey.mapped_area)} {sizes.unit}"]]
    rows += [["Overall accuracy", f"{found.overall.value:.1%} ± {found.overall.ci95:.1%}"]]
    for name, share in zip(survey.names, found.shares, strict=True) if survey.names != CLASSES else ():
        own = survey.area_of(share)
        rows.append([name, f"{sizes(own.value, own.ci95)} {sizes.unit}"])
    return {"area": f"{sizes(area.value, area.ci95)} {sizes.unit}", "rows": rows, "notes": survey.notes}
