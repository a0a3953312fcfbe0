"""The mark of an empty cell, as distinct from a bad reading. It needs no NumPy to import."""

import struct

# A NaN with bits of its own. Everywhere it counts as missing, except on a grid: there an empty
# cell of a wide row is no reading, so the channel holds its value, while any other NaN ends it.
BLANK_BITS = 0x7FF8_0000_0000_0B1A
BLANK: float = struct.unpack("d", struct.pack("q", BLANK_BITS))[0]
