"""The one table reader: delimited text, JSON Lines, Parquet and xlsx, gzipped or not.

`formats` turns bytes into blocks of cells, `layout` decides from the first block what each column
is, `convert` turns cells into arrays, and `reader` puts those in order and hands them over.
"""

from monitor.feeds.table.block import Batch
from monitor.feeds.table.reader import Table, open_table
from monitor.feeds.table.summary import Summary
from monitor.feeds.table.whole import load, read

__all__ = ["Batch", "Summary", "Table", "load", "open_table", "read"]
