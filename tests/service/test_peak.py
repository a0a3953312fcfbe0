import math
from types import SimpleNamespace

import numpy as np

from monitor.service.peak import PEAK_SECONDS, Peak


def test_it_is_the_highest_score_of_the_recent_past_however_often_it_is_read():
    random, now, seen = np.random.default_rng(0), 0, []
    peak = Peak(lambda: now)
    for _ in range(2000):
        now += int(random.choice([0, 1, 200], p=[0.5, 0.497, 0.003]))
        scores = random.exponential(size=random.integers(3))
        scores[random.random(len(scores)) < 0.3] = math.nan
        peak.add([SimpleNamespace(score=scores)])
        seen += [(now, score) for score in scores if score >= 0]
        recent = [score for then, score in seen if now - then <= PEAK_SECONDS]
        np.testing.assert_equal([peak.value, peak.value], [max(recent, default=math.nan)] * 2)
