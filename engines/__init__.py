"""From a tape of target weights and a panel of prices to daily accounts."""

METHOD_VERSIONS = {"event": 1, "vectorized": 1, "trades": 1}
"""The version of each engine's method. It is raised whenever a change alters a result of that engine."""
