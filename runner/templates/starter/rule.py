"""A trend rule to start from. `history.close` ends at the decision, and what is not invested stays in cash."""

from prereg.runner import History


def decide(history: History, window: int) -> dict[str, float]:
    """Give an equal slot to each asset whose close is above its moving average."""
    recent = history.close.tail(window)
    rising = recent.iloc[-1] > recent.mean()
    return {symbol: 1 / len(history.symbols) for symbol in history.symbols if rising[symbol]}
