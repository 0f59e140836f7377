"""How each kind of portfolio turns scores into weights."""

from collections.abc import Iterator

from prereg.artifacts.export.markdown import code_span
from prereg.artifacts.report.timing import month_names
from prereg.protocol.spec import portfolios as kinds


def portfolio_sentences(portfolio: kinds.Portfolio) -> Iterator[str]:
    """Yield sentences whose subject is the strategy."""
    match portfolio:
        case kinds.TopPortfolio():
            above = "" if portfolio.above is None else f" above {portfolio.above:g}"
            yield f"It holds the {portfolio.count} highest scores{above}, at 1/{portfolio.count} each."
            yield "If fewer qualify, the rest is cash."
        case kinds.QuantilePortfolio():
            yield (
                f"It buys the highest {100 * portfolio.share:g}% of scores and shorts the lowest, in equal weights "
                f"that sum to 1 on each side. With fewer than {portfolio.minimum_names} scores it holds cash."
            )
        case kinds.SortPortfolio():
            yield from _sort(portfolio)
        case kinds.ThresholdPortfolio():
            short = "" if portfolio.short_at is None else f", and shorts each at or below {portfolio.short_at:g}"
            yield f"It buys each asset with a score of at least {portfolio.long_at:g}{short}."
            yield "The positions are of equal size, and their sizes sum to 1."
        case kinds.WeightsPortfolio():
            yield "Each asset's weight is its score."
        case kinds.TradesPortfolio():
            yield from _trades(portfolio)
        case _:
            yield "The appendix says how scores become weights."


def _sort(sort: kinds.SortPortfolio) -> Iterator[str]:
    among = "all the assets"
    if sort.breakpoints_among:
        among = f"the assets for which {code_span(sort.breakpoints_among)} holds"
    yield f"It sorts them into {_groups(sort.groups)}, with breakpoints from {among}."
    weights = "equally" if sort.weight == "1" else f"by {code_span(sort.weight)}"
    yield f"It buys the top group and shorts the bottom one, each weighted {weights} and summing to 1."
    if control := sort.control:
        order = "first, and the score's breakpoints are set within each" if control.dependent else "independently"
        yield f"As a control, {code_span(control.score)} is sorted into {_groups(control.groups)} {order}."
        yield "Each of the score's groups is the mean of its parts in those."
    if sort.formation_months:
        yield f"Groups are formed only in {month_names(sort.formation_months)}, and other decisions reweight them."
    if sort.cohorts > 1:
        yield f"It holds the mean of the last {sort.cohorts} portfolios formed, as overlapping cohorts."


def _groups(groups: kinds.Groups) -> str:
    if isinstance(groups, int):
        return f"{groups} quantile groups"
    return f"{len(groups) + 1} groups (cut at {', '.join(f'{100 * share:g}%' for share in groups)})"


def _trades(trades: kinds.TradesPortfolio) -> Iterator[str]:
    rule = trades.take_at
    if isinstance(rule, kinds.ThresholdRule):
        candidates = ", ".join(f"{candidate:g}" for candidate in rule.candidates)
        yield (
            f"It takes each event whose score reaches a threshold. Of {candidates}, that is the one with the best mean "
            f"net return over at least {rule.minimum_trades} held-out trades, or the lowest if none has so many."
        )
    else:
        yield f"It takes each event whose score is at least {rule:g}."
    yield (
        f"Each is a trade of {100 * trades.weight:g}% of the account, held to a barrier or the timeout. "
        "One that would pass the cap on exposure is skipped."
    )
