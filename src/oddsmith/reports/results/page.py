"""Results as one HTML page that needs no script and no network."""

from collections.abc import Mapping

from markupsafe import Markup

from oddsmith.catalog.scanner import PASSED
from oddsmith.domain.money import dollars, plain
from oddsmith.domain.refusals import Reason
from oddsmith.reports.results import words
from oddsmith.reports.results.drawing import DARK, NARROW, WIDE, Figure
from oddsmith.reports.results.summary import Results
from oddsmith.reports.templating import templates_of
from oddsmith.venues.protocol import credit_for

_FILTERS = (dollars, plain, words.percent, words.signed, words.factor, words.briers, words.interval, words.short)


def page(results: Results, figures: Mapping[str, Figure]) -> str:
    filters = {each.__name__: each for each in (*_FILTERS, words.spaced, words.tell_outlook)}
    filters |= {"number": "{:,}".format, "share": "{:.1%}".format, "day": "{:%Y-%m-%d}".format}

    def drawn(name: str, wide: bool = False) -> Markup:
        return Markup(figures[name].svg(WIDE if wide else NARROW))  # the renderer escapes its own text

    stages = [*(reason for reason in Reason if reason != PASSED), PASSED]
    template = templates_of(__package__, filters).get_template("report.html")
    return template.render(
        results=results,
        figures=figures,
        drawn=drawn,
        stages=stages,
        dark=DARK,
        simulated=words.SIMULATED,
        credit=credit_for(results),
    )
