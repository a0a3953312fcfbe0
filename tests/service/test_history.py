from functools import partial

import numpy as np

from monitor.engine.packing import pack
from monitor.feeds.reading import ReadSettings
from monitor.service.history import Stretch, pick
from monitor.service.scorer import Recipe, converted
from monitor.stream.block import Block
from monitor.stream.settings import ReferenceSettings, StreamSettings


def test_rows_stored_without_their_reading_keep_a_channel_that_was_renamed_among_them():
    values = np.arange(8.0).reshape(4, 2)
    stored = [
        pack(Stretch(Block(("flow", "p1"), values[:2]), np.arange(2))),
        pack(Stretch(Block(("flow", "head"), values[2:]), np.arange(2, 4))),
    ]
    settings = StreamSettings(reference=ReferenceSettings(rows=400))
    recipe = Recipe("p7", settings, ReadSettings(rename={"p1": "head"}))
    rows = pick(stored, lambda each: each.numbers >= 0, partial(converted, recipe=recipe))
    assert rows.channels == ("flow", "head")
    np.testing.assert_array_equal(rows.values, values)
