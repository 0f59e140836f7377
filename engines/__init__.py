"""From a tape of target weights and a panel of prices to daily accounts."""

METHOD_VERSIONS = {"event": 2, "vectorized": 2, "trades": 2}
"""The version of each engine's method. It is raised whenever a change alters a result of that engine."""
