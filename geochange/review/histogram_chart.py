"""A draft's histogram as the page draws it, under the threshold's slider."""

from typing import Any

import numpy as np

from geochange.review.draft import Draft

_BARS, _STOPS = 80, 400


def chart_of(draft: Draft, lowest: float) -> dict[str, Any]:
    """`stops` are the slider's thresholds, from `lowest` on, and `above` the share of the seen ground beyond each."""
    histogram, mapped, threshold = draft.histogram, draft.mapped, draft.stages.decision.threshold
    fitted = draft.overruled(None).decision.threshold
    low, high = histogram.quantile(0.002), histogram.quantile(0.999)
    if fitted is not None and fitted > low:  # a long tail must not squeeze the values in doubt
        high = float(np.clip(high, low + 1.5 * (fitted - low), low + 4 * (fitted - low)))
    ends = [low, high, lowest if lowest > high else high, low if threshold is None else threshold]
    low, high = min(ends), max(ends)
    span = high - low or abs(high) or 1.0
    stops = np.linspace(low, low + span, _STOPS + 1).round(4 - int(np.floor(np.log10(span)))).clip(lowest)
    passed = np.r_[0, np.cumsum(mapped.counts)][np.searchsorted(mapped.values, stops, "right")]
    bars = np.histogram(histogram.values.clip(low, low + span), _BARS, (low, low + span), weights=histogram.counts)[0]
    return {
        "range": [low, low + span],
        "bars": bars.tolist(),
        "stops": stops.tolist(),
        "above": (1 - passed / mapped.total).tolist() if mapped.total else [0] * len(stops),
    }
