"""Say what went wrong in an engineer's terms: which channels, how far, and since when."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from monitor.engine.detectors import Hsic
from monitor.engine.intake import Intake
from monitor.engine.result import Blame, Event, PairChange
from monitor.engine.rows import FLOOR, Rows
from monitor.engine.words import amount, listing, relative

MOST_CHANNELS = 8
MOST_PAIRS = 5
# A channel follows others if they leave less than this share of its deviation unexplained.
FOLLOWS = 0.8


class Onset(NamedTuple):
    """The likeliest change in a series: rows since, log-likelihood, and shift or added noise."""

    rows: int
    likelihood: float
    shifted: bool


def shares(verdicts: np.ndarray) -> np.ndarray:
    """Each channel's share of the blame, from each detector's verdict on it (detectors, M)."""
    counted = np.fmax(verdicts.T, 0)
    squares = np.vecdot(counted, counted)
    return squares * (squares / (squares.dot(squares) or 1))


@dataclass
class Explainer:
    """Turns evidence into an anomaly alert's blame and summary."""

    channels: tuple[str, ...]
    spread: np.ndarray  # (2, M): the usual size of the level's and the relation's residuals
    sources: np.ndarray  # (M, 2): the channels that best predict each, or −1

    @classmethod
    def fit(cls, channels: tuple[str, ...], intake: Intake, rows: Rows) -> Self:
        squares = np.nansum(rows.residuals[:2].clip(-10, 10) ** 2, axis=1)
        spread = np.maximum(np.sqrt(squares / np.maximum(rows.known.sum(axis=0), 1)), FLOOR)
        z = rows.z[rows.past :]
        influence = intake.between(lambda predictor: predictor.influence(z[:, predictor.columns])).T
        sources = np.argsort(-influence, axis=1, kind="stable")[:, :2]
        strength = np.take_along_axis(influence, sources, axis=1)
        weak = (strength <= 0.3 * strength[:, :1]) | (spread[1] > FOLLOWS * spread[0])[:, None]
        return cls(channels, spread, np.where(weak, -1, sources))

    def expected(self, z: np.ndarray, intake: Intake) -> np.ndarray:
        """What the others imply for a channel that follows them, and else its usual level."""
        return np.where(self.sources[:, 0] >= 0, intake.expected(z), 0)

    def explain(
        self,
        row: int,
        z: np.ndarray,
        absent: np.ndarray,
        verdicts: dict[str, np.ndarray],
        intake: Intake,
        hsic: Hsic | None,
    ) -> Event:
        """`z` ends with this row; `verdicts` has each detector's evidence over its limit."""
        scores = {name: float(v[-1]) for name, v in verdicts.items() if v[-1] >= 1}
        detectors = tuple(sorted(scores, key=lambda name: -scores[name]))
        related = detectors != ("level",)
        expected = self.expected(z, intake) * related
        departures = (z - expected) / np.where(
            related & (self.sources[:, 0] >= 0), *self.spread[::-1]
        )
        share = self._shares(verdicts, detectors, departures)
        ranked = np.argsort(-share, kind="stable")[:MOST_CHANNELS]
        ranked = ranked[share[ranked] >= 0.1 * share[ranked[0]]]
        onset = _onset(departures[:, ranked[0]])
        recent = slice(-onset.rows if onset.shifted else -1, None)
        means = intake.conditioner.in_units(np.mean([z[recent], expected[recent]], axis=1))
        blame = tuple(
            Blame(self.channels[j], float(share[j]), *means[:, j].tolist()) for j in ranked
        )
        pairs = self._changed_pairs(z, absent, hsic) if hsic and len(z) >= intake.window else []
        if detectors == ("hsic",) and pairs:
            verb = "no longer move" if pairs[0].change == "lost" else "have begun to move"
            summary, rows = f"{listing(pairs[0].channels)} {verb} together", intake.window
        else:
            first, rows = self.channels[ranked[0]], onset.rows
            sources = [self.channels[j] for j in self.sources[ranked[0]] if j >= 0 and related]
            summary = self._sentence(ranked[0], means[:, ranked[0]], sources, onset.shifted, intake)
            named = [set(pair.channels) for pair in pairs]
            pairs += [PairChange((first, s), "broken") for s in sources if {first, s} not in named]
        start, score = row - rows + 1, scores[detectors[0]]
        return Event("firing", "anomaly", row, start, score, summary, detectors, blame, (*pairs,))

    @staticmethod
    def _shares(
        verdicts: dict[str, np.ndarray], fired: tuple[str, ...], departures: np.ndarray
    ) -> np.ndarray:
        """Some detectors judge whole rows; then the blame goes by each channel's own departure."""
        if not any((verdicts[name][:-1] > 0).any() for name in fired):
            return shares(np.sqrt([[_onset(series).likelihood for series in departures.T]]))
        asked = fired if fired == ("hsic",) else [n for n in verdicts if n != "hsic" or n in fired]
        return shares(np.array([verdicts[name][:-1] for name in asked]))

    def _changed_pairs(self, z: np.ndarray, absent: np.ndarray, hsic: Hsic) -> list[PairChange]:
        values, deviates = hsic.measure(z)
        heard = ~absent[hsic.pairs].any(axis=1)
        changed = np.flatnonzero(heard & (np.abs(deviates) >= 0.8 * hsic.limit))
        return [
            PairChange(
                (self.channels[hsic.pairs[p, 0]], self.channels[hsic.pairs[p, 1]]),
                "gained" if deviates[p] > 0 else "lost",
                float(hsic.usual[p]),
                float(values[p]),
            )
            for p in changed[np.argsort(-np.abs(deviates[changed]))[:MOST_PAIRS]]
        ]

    def _sentence(
        self, j: int, means: np.ndarray, sources: list[str], shifted: bool, intake: Intake
    ) -> str:
        name, (observed, expected) = self.channels[j], means
        name = f"the rate of {name}" if intake.conditioner.counter[j] else name
        figures = f"({amount(observed, expected)} against {amount(expected, observed)})"
        if intake.conditioner.constant[j]:
            return f"{name} was constant in the reference and has moved {figures}"
        if not shifted and sources:
            return f"{name} no longer follows {listing(sources)}"
        if not shifted:
            return f"{name} is more erratic than usual"
        usual = "its usual level"
        if sources:
            usual = f"what {listing(sources)} {'imply' if sources[1:] else 'implies'}"
        return f"{name} is {relative(observed, expected)} {usual} {figures}"


def _onset(departures: np.ndarray) -> Onset:
    """Compare each final stretch of a standard normal series with a shifted and a noisier one."""
    back, rows = departures[::-1], np.arange(1, len(departures) + 1)
    shift, size = back.cumsum() ** 2 / rows, np.maximum((back**2).cumsum(), rows)
    likelihood = np.maximum(shift, size - rows - rows * np.log(size / rows))
    best = int(likelihood.argmax())
    shifted = shift[best] > 0.5 * (size[best] - rows[best])
    return Onset(best + 1, float(likelihood[best]) / 2, bool(shifted))
