"""How a run tells its caller what it is doing. The library itself prints nothing."""

from geochange.core.mixture import Mixture


class Observer:
    """Hears nothing. Override what you need; any thread may call."""

    def advanced(self, stage: str, done: int, total: int) -> None:
        """`done` of the `total` tasks of a stage have ended."""

    def fitted(self, mixture: Mixture, name: str | None) -> None:
        """The EM fit has ended, for the pair of that name."""

    def said(self, sentence: str) -> None:
        """Something worth knowing while waiting, such as the dashboard's link."""
