"""Say what went wrong in an engineer's terms: which channels, how far, since when."""

from dataclasses import dataclass

import numpy as np

from monitor.engine.detectors.hsic import Hsic
from monitor.engine.intake import Intake
from monitor.engine.result import Blame, Event, PairChange
from monitor.engine.rows import Rows
from monitor.engine.sensors import AWAY
from monitor.engine.words import amount, listing, relative

MOST_CHANNELS = 8
MOST_PAIRS = 5
# A channel follows others if they leave less than this share of its deviation unexplained.
FOLLOWS = 0.8


def shares(verdicts: np.ndarray) -> np.ndarray:
    """Each channel's share of the blame, from each detector's verdict on it (detectors, M)."""
    weight = (np.nan_to_num(verdicts) ** 2).sum(axis=0) ** 2
    return weight / (weight.sum() or 1)


@dataclass
class Explainer:
    """What the reference says of each channel."""

    channels: tuple[str, ...]
    spread: np.ndarray  # (2, M): the usual size of the level's and the relation's residuals
    sources: np.ndarray  # (M, 2): the channels that best predict each, or −1

    @classmethod
    def fit(cls, channels: tuple[str, ...], intake: Intake, rows: Rows) -> "Explainer":
        squares = np.nansum(rows.residuals[:2] ** 2, axis=1) / np.maximum(rows.known.sum(axis=0), 1)
        spread = np.maximum(np.sqrt(squares), 0.03)
        influence = intake.predictor.influence(rows.z[rows.past :])
        sources = np.argsort(-influence, axis=0)[[0, min(1, len(channels) - 1)]].T
        strength = np.take_along_axis(influence.T, sources, axis=1)
        weak = (strength <= 0.3 * strength[:, :1]) | (spread[1] > FOLLOWS * spread[0])[:, None]
        return cls(channels, spread, np.where(weak, -1, sources))

    def sensor(self, row: int, trouble: np.ndarray, intake: Intake, last: np.ndarray) -> Event:
        """`trouble` is each channel's run over its limit, and `last` the row's raw values."""
        failed = [
            int(j) for j in np.argsort(-np.abs(trouble), kind="stable") if abs(trouble[j]) >= 1
        ]
        first = failed[0]
        run = round(
            abs(trouble[first]) * intake.sensors.limit(first, last[first], trouble[first] < 0)
        )
        stuck = [self.channels[j] for j in failed if trouble[j] > 0]
        away = [self.channels[j] for j in failed if trouble[j] < 0]
        if len(failed) == 1 and stuck:
            summary = f"{stuck[0]} is stuck: it has read {amount(last[first])} for {run:,} rows"
        elif len(failed) == 1:
            longest = intake.sensors.longest[AWAY, first]
            summary = f"{away[0]} has been missing for {run:,} rows"
            summary += f", against at most {longest:,.0f} in the reference" if longest > 1 else ""
        else:
            groups = ((stuck, "stuck"), (away, "missing"))
            summary = "; ".join(
                f"{listing(n)} {'are' if n[1:] else 'is'} {what}" for n, what in groups if n
            )
        blame = tuple(
            Blame(self.channels[j], 1 / len(failed), float(last[j]) if trouble[j] > 0 else None)
            for j in failed
        )
        return Event(
            "firing", "sensor", row, max(row - run + 1, 0), 1.0, summary, ("sensor",), blame
        )

    def anomaly(
        self,
        row: int,
        z: np.ndarray,
        verdicts: dict[str, np.ndarray],
        intake: Intake,
        hsic: Hsic | None,
    ) -> Event:
        """`z` holds the rows up to this one, and `verdicts` each detector's (M + 1,) over its limit."""
        scores = {name: v[-1] for name, v in verdicts.items() if v[-1] >= 1}
        detectors = tuple(sorted(scores, key=lambda name: -scores[name]))
        implied = intake.predictor.expected(z)
        departures = np.array([z, z - implied]) / self.spread[:, None]
        share = shares(
            np.array(
                [
                    verdicts[name][:-1]
                    for name in (
                        verdicts if len(detectors) and detectors != ("hsic",) else detectors
                    )
                ]
            )
        )
        if not share.any() or detectors == ("subspace",):
            share = shares(np.sqrt([_onset(column)[1] for column in departures[1].T])[None])
        ranked = np.argsort(-share, kind="stable")[:MOST_CHANNELS]
        ranked = ranked[share[ranked] >= 0.1 * share[ranked[0]]]
        first = ranked[0]
        onsets = [_onset(departures[view, :, first]) for view in (0, 1)]
        related = self.sources[first, 0] >= 0 and onsets[1][1] > 0.3 * onsets[0][1]
        length, _, shifted = onsets[int(related)]
        pairs = self._pairs(z, hsic) if hsic and len(z) >= intake.window else []
        if detectors == ("hsic",):
            length = intake.window
        recent = slice(-length, None) if shifted else slice(-1, None)
        expected = np.where(
            (self.sources[:, 0] >= 0) & (related | (np.arange(len(share)) != first)),
            implied[recent].mean(axis=0),
            0,
        )
        observed, expected = intake.conditioner.in_units(
            np.array([z[recent].mean(axis=0), expected])
        )
        blame = tuple(
            Blame(self.channels[j], float(share[j]), float(observed[j]), float(expected[j]))
            for j in ranked
        )
        sources = [self.channels[j] for j in self.sources[first] if j >= 0 and related]
        if detectors == ("hsic",) and pairs:
            verb = "no longer move" if pairs[0].change == "lost" else "have begun to move"
            summary = f"{listing(pairs[0].channels)} {verb} together"
        else:
            summary = self._sentence(blame[0], sources, shifted, intake)
            named = {frozenset(pair.channels) for pair in pairs}
            pairs += [
                PairChange((blame[0].channel, s), "broken")
                for s in sources
                if {blame[0].channel, s} not in named
            ]
        start = max(row - length + 1, 0)
        return Event(
            "firing",
            "anomaly",
            row,
            start,
            float(max(scores.values())),
            summary,
            detectors,
            blame,
            tuple(pairs),
        )

    def _pairs(self, z: np.ndarray, hsic: Hsic) -> list[PairChange]:
        values, deviates = hsic.measure(z)
        changed = np.flatnonzero(np.abs(deviates) >= 0.9 * hsic.limit)
        return [
            PairChange(
                (self.channels[hsic.pairs[p, 0]], self.channels[hsic.pairs[p, 1]]),
                "gained" if deviates[p] > 0 else "lost",
                float(hsic.usual[p]),
                float(values[p]),
            )
            for p in changed[np.argsort(-np.abs(deviates[changed]))[:MOST_PAIRS]]
        ]

    def _sentence(self, blame: Blame, sources: list[str], shifted: bool, intake: Intake) -> str:
        assert blame.observed is not None and blame.expected is not None
        j = self.channels.index(blame.channel)
        name = f"the rate of {blame.channel}" if intake.conditioner.counter[j] else blame.channel
        against = f"{amount(blame.observed, blame.expected)} against {amount(blame.expected, blame.observed)}"
        if intake.conditioner.constant[j]:
            return f"{name} was constant in the reference and has moved ({against})"
        if not shifted:
            return (
                f"{name} no longer follows {listing(sources)}"
                if sources
                else f"{name} is more erratic than usual"
            )
        usual = (
            f"what {listing(sources)} {'imply' if sources[1:] else 'implies'}"
            if sources
            else "its usual level"
        )
        return f"{name} is {relative(blame.observed, blame.expected)} {usual} ({against})"


def _onset(departures: np.ndarray) -> tuple[int, float, bool]:
    """The likeliest change in a standard normal series: rows since, log-likelihood, and its kind.

    It is a shift if the mean accounts for most of the departure since, and added noise if not.
    """
    back, rows = departures[::-1], np.arange(1, len(departures) + 1)
    shift, size = back.cumsum() ** 2 / rows, np.maximum((back**2).cumsum(), rows)
    likelihood = np.maximum(shift, size - rows - rows * np.log(size / rows))
    best = int(likelihood.argmax())
    return (
        best + 1,
        float(likelihood[best]) / 2,
        bool(shift[best] > 0.5 * (size[best] - rows[best])),
    )
