"""`--fail-above`: how much waste a CI check lets through."""

import math
from dataclasses import dataclass

from kubectl_vpa.report import words
from kubectl_vpa.report.findings.totals import Report
from vpa.runtime.errors import FatalError, UsageError


class TooWasteful(FatalError):
    """The report is whole and has been written; it is the cluster that fails."""

    exit_code = 3


@dataclass(frozen=True, slots=True)
class Threshold:
    """The most waste that `--fail-above` allows."""

    most: float
    # Else it is money a month.
    percent: bool

    def check(self, report: Report) -> None:
        total, prices = report.total, report.prices
        found: list[tuple[float, str]] = []
        if self.percent:
            for resource, each in total.sums.items():
                if each.compared:
                    wasted = 100 * (each.waste or 0) / each.compared
                    found.append(
                        (wasted, f"{wasted:.1f}% of the {words.NAMES[resource]} requested")
                    )
        elif total.money:
            found.append((total.money.waste, f"{words.money(total.money.waste, prices)} a month"))
        if not found:
            # Else a recommender that is down would turn the check green.
            raise FatalError(
                "--fail-above has nothing to judge: no running container has a request and advice"
            )
        if above := [text for wasted, text in found if wasted > self.most]:
            limit = f"{self.most:g}{'%' if self.percent else ''}"
            raise TooWasteful(f"waste is above --fail-above={limit}: {', '.join(above)}")


def parse_threshold(text: str, *, priced: bool) -> Threshold:
    percent = text.endswith("%")
    try:
        most = float(text.removesuffix("%"))
    except ValueError:
        most = math.nan
    if not 0 <= most < (100 if percent else math.inf):
        raise UsageError("--fail-above takes a share below 100%, such as 30%, or money a month")
    if not (percent or priced):
        raise UsageError(
            f"--fail-above={most:g} is money, and needs --cpu-price and --memory-price; "
            f"for a share, write {most:g}%"
        )
    return Threshold(most, percent)
