"""What the browser tests share."""

from tests.service.pumps import pump_rows

MARKUP, FORMULA = "<img src=x onerror=alert(1)>", "=1+1"


def odd_rows(first, count, **options):
    """The pump, with markup for the name of its flow and a formula for that of its speed."""
    names = {"flow": MARKUP, "speed": FORMULA}
    rows = pump_rows(first, count, **options)
    return [{names.get(key, key): value for key, value in row.items()} for row in rows]


def plotted(page, name):
    """Return the series that a plot has drawn: its x, and then each line."""
    plot = page.get_by_role("img", name=name, exact=True)
    plot.locator("canvas").wait_for()
    return plot.evaluate("element => element.plot.data")
