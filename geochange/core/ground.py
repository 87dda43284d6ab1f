"""Find the ground that did not change, even when most of the scene did.

Several guesses are each refined by refitting on the pixels that they fit best. The winner is the one under which a
pixel's two dates agree most often compared with the dates of two unrelated pixels, and whose fine texture is the same
on both dates. Tightness alone would choose open water or fresh ash, where any pixel matches any other.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from geochange.core.linear import Linear, chi_squared, moments, whitener
from geochange.core.pixels import Flags, Floats
from geochange.core.points import Doubles

Relation = Callable[[Doubles], Linear]
"""Given the values of stable ground, the map from a pixel's values to its residual."""

_SEARCH_POINTS = 2500
_FEWEST_POINTS = 200  # among fewer, some minority always matches by chance
_STEPS = 6
_GUESS_STEPS = 3  # with more, a guess slides from stable ground towards whatever is tightest
_SHRINK = 0.1
_INLIERS = 0.95
_RIVAL_MARGIN = 1.3  # how much better a guess must be than "most of the scene is unchanged"
_WEAK_EVIDENCE = 0.2  # below this, the smaller difference decides
_WEAK_TEXTURE = 0.2  # a correlation; below this, texture says little
_CLEARER_TEXTURE = 0.06  # more than the majority's, which shows a minority to be ground of its own
_APART, _FAR_APART = 0.72, 1.25  # deviations of the scene between it and a minority
_LOOSER = 0.3  # the logarithm of how much wider than the majority's core a minority may be
_MOST_GROWTH = 1.2  # of a minority, which would otherwise creep into mild change
_LEAST_NOISE = 0.005  # as a share of a band's contrast; identical dates have no noise at all


@dataclass(frozen=True, eq=False)
class _Search:
    """`detail` is (band, 9, point): each point and its neighbours, less their mean."""

    values: Doubles
    detail: Doubles
    bands_before: int
    relation: Relation
    spread: Doubles

    def texture(self, members: Flags) -> float:
        """How alike the dates' fine detail is. Light and season leave it be, and most real change does not."""
        weights, split = self.relation(self.values.compress(members, axis=1)).weights, self.bands_before
        detail = self.detail.compress(members, axis=2).reshape(len(self.detail), -1)
        before, after = -weights[:, :split] @ detail[:split], weights[:, split:] @ detail[split:]
        scale = np.linalg.norm(before, axis=1) * np.linalg.norm(after, axis=1) + 1e-200
        return max(float(np.mean(np.einsum("bp,bp->b", before, after) / scale)), 0) + _WEAK_TEXTURE

    def measure(self, members: Flags) -> Linear:
        """The whitened residual of the relation fitted to `members`."""
        chosen = self.values.compress(members, axis=1)
        residual = self.relation(chosen)
        covariance = moments(residual(chosen))[1] + np.diag(least_noise(residual, self.spread))
        return residual.then(whitener(covariance, _SHRINK))

    def distance(self, members: Flags, values: Doubles) -> Doubles:
        white = self.measure(members)(values)
        squares: Doubles = np.einsum("bp,bp->p", white, white)
        return squares

    def is_cluster(self, members: Flags, loosest: float) -> bool:
        """Whether a minority is ground of its own: not the quietest part of the majority, nor its fringe."""
        offside = self.offside(members)
        if offside < _APART or self.looseness(members) <= loosest:
            return offside >= _APART
        # Flood water is tighter than any land. A fringe, unlike a cluster, slides inwards as it is refitted.
        return offside >= _FAR_APART and self.offside(self.concentrate(members, 0.25, 2 * _STEPS)) >= _FAR_APART

    def offside(self, members: Flags) -> float:
        """How far the scene as a whole lies to one side of `members`, in its own deviations."""
        white = self.measure(members)(self.values)
        mean, covariance = moments(white.clip(*np.quantile(white, [0.05, 0.95], axis=1)[:, :, None]))
        return float(mean @ mean / np.sqrt(mean @ covariance @ mean + 1e-30))

    def looseness(self, members: Flags) -> float:
        """The logarithm of the width of the members' residual, in units of the scene's contrast."""
        weights = self.measure(members).weights * self.spread
        return float(-np.linalg.slogdet(weights @ weights.T)[1] / (2 * len(weights)))

    def concentrate(self, members: Flags, share: float, steps: int = _STEPS) -> Flags:
        for _ in range(steps):
            members = _lowest(self.distance(members, self.values), share)
        return members


def contrast(values: Doubles) -> Doubles:
    """Each band's deviation, with its extremes held in. Never zero."""
    low, high = np.quantile(values[:, :: values.shape[1] // 1000 + 1], [0.01, 0.99], axis=1)
    spread: Doubles = np.maximum((high - low) / 4, 1e-3 * np.maximum(np.abs(low), np.abs(high)))
    return np.where(spread > 0, spread, spread.max() or 1.0)


def least_noise(residual: Linear, spread: Doubles) -> Doubles:
    """The least variance to believe of each residual, given the `contrast` of each band."""
    variance: Doubles = np.square(residual.weights * spread * _LEAST_NOISE).sum(axis=1) + 1e-60
    return variance


def find_stable(patches: Floats, bands_before: int, relation: Relation, comparable: bool = True) -> Flags:
    """Which points did not change. If the dates are `comparable`, band for band, small differences are favoured."""
    around = patches[..., :: patches.shape[2] // _SEARCH_POINTS + 1].astype(np.float64)
    few = np.ascontiguousarray(around[:, 0])
    search = _Search(few, around - around.mean(axis=1, keepdims=True), bands_before, relation, contrast(few))
    everything = np.ones(few.shape[1], bool)
    unrelated = few.copy()
    unrelated[bands_before:] = few[bands_before:, np.random.default_rng(0).permutation(few.shape[1])]
    gap = _gap(few, search.spread) if comparable else np.ones(few.shape[1])

    def evidence(members: Flags) -> float:
        found = _evidence(search.distance(members, few), search.distance(members, unrelated))
        return found + (_WEAK_EVIDENCE if comparable else 1e-3)

    best, share, to_beat = search.concentrate(everything, 0.5, 2 * _STEPS), 0.5, _RIVAL_MARGIN
    usual_evidence, usual_gap, usual_texture = evidence(best), gap[best].mean(), search.texture(best)
    loosest = search.looseness(search.concentrate(best, 0.25)) + _LOOSER
    for start, size in _guesses(search, gap, axes=2 if comparable else 3):
        members = search.concentrate(start, size, _GUESS_STEPS)
        texture = search.texture(members)
        if size < 0.5 and texture < usual_texture + _CLEARER_TEXTURE and not search.is_cluster(members, loosest):
            continue
        # Of two plainly separate clusters that both keep the ground's pattern, the one that moved less is stable.
        closeness = (usual_gap / gap[members].mean()) ** (2 if search.offside(members) >= _FAR_APART else 1)
        if (merit := closeness * (texture / usual_texture) ** 3 * evidence(members) / usual_evidence) > to_beat:
            best, share, to_beat = members, size, merit

    degrees = len(search.measure(best).constant)
    widen = chi_squared(_INLIERS, degrees) / chi_squared(0.5, degrees)
    for _ in range(3):
        distance = search.distance(best, few)
        bound = widen * np.quantile(distance, min(share, 0.5))
        bound = min(bound, np.quantile(distance, share * _MOST_GROWTH if share < 0.5 else 1))
        fitted, best = best, distance <= bound
    return search.distance(fitted, patches[:, 0].astype(np.float64)) <= bound * (1 + 1e-9)


def is_minority(stable: Flags) -> bool:
    """Whether most of the scene changed."""
    return bool(stable.mean() < 0.45)


def _guesses(search: _Search, gap: Doubles, axes: int) -> Iterator[tuple[Flags, float]]:
    everything = np.ones(gap.size, bool)
    yield everything, 0.8
    if gap.size < _FEWEST_POINTS:
        return
    yield _lowest(gap, 0.25), 0.25
    # Widespread change lies to one side along a main axis of the residual.
    residual = search.relation(search.values)
    scaled = residual(search.values) / np.sqrt(least_noise(residual, search.spread))[:, None]
    scaled = scaled.clip(*np.quantile(scaled, [0.02, 0.98], axis=1)[:, :, None])
    for along in np.linalg.eigh(moments(scaled)[1])[1].T[-axes:] @ scaled:
        for side in (along, -along):
            yield _lowest(side, 0.3), 0.25
            yield _lowest(side, 0.5), 0.5


def _gap(values: Doubles, spread: Doubles) -> Doubles:
    """How far apart each point's dates are as they stand, in units of the scene's contrast."""
    before, after = np.split(values, 2)
    gap: Doubles = np.sqrt(np.square(after - before).sum(axis=0) / np.square(spread).sum() * 2)
    return gap + 0.2


def _evidence(true_pairs: Doubles, false_pairs: Doubles) -> float:
    """The largest divergence between the chances that a true and a false pair fall within some distance."""
    shares = np.array([0.25, 0.4, 0.6, 0.8])
    bounds = np.quantile(true_pairs, shares)
    chance = ((false_pairs <= bounds[:, None]).mean(axis=1) + 0.002).clip(max=shares)
    return float((shares * np.log(shares / chance) + (1 - shares) * np.log((1 - shares) / (1 - chance))).max())


def _lowest(values: Doubles, share: float) -> Flags:
    rank = int(share * values.size)
    lowest: Flags = values <= np.partition(values, rank)[rank]
    return lowest
