"""The method versions of each release.

A method is one way of computing something: a table, a test, an engine, a reader of prices, a step between those, or a
part of the record. Its version is raised whenever a change alters what it gives, and no old formula is kept. The ledger
records the versions in force, so a later release can tell what it may recompute, and which release can check the rest.
`artifacts/methods.py` gathers today's versions.
"""

from collections.abc import Mapping

Methods = Mapping[str, int]
"""Versions by the method's name, such as `table.growth` or `engine.event`."""


def _at_version(version: int, group: str, names: str) -> dict[str, int]:
    return {f"{group}.{name}": version for name in names.split()}


FIRST_RELEASE: Methods = {
    **_at_version(
        1,
        "table",
        "seed_variant_metrics family_summary contract_effects baseline_intervals engine_conformance rank_reversals "
        "target_tapes seed_dispersion buy_and_hold growth panels data_coverage data_flags learned_fit_diagnostics fits "
        "feature_importance information_coefficients ic_by_month quantile_returns classification_metrics reliability "
        "model_comparisons trade_tests deflated_sharpe predictive_ability null_tests null_distributions "
        "detectable_effects hypotheses deviations",
    ),
    **_at_version(
        1,
        "test",
        "bootstrap newey_west binomial kupiec t random_selection shifted_selection no_signal_null shuffled_labels",
    ),
    **_at_version(1, "engine", "event vectorized trades"),
    **_at_version(1, "reader", "yfinance files random_walk"),
    **_at_version(1, "step", "alignment decisions"),
    **_at_version(1, "record", "protocol validation digests changes labels files"),
}
"""0.1.0 recorded no versions, so these stand for every entry and bundle that names none."""

_RELEASE_0_2_0: Methods = {
    **FIRST_RELEASE,
    **_at_version(
        1,
        "table",
        "benchmarks downside_ratios relative_performance annual_returns monthly_performance worst_drawdowns "
        "target_exposure target_holdings held_up_orders ruined_accounts capacity price_changes calendar_gaps "
        "sort_returns factor_regressions fama_macbeth windows family_summary_by_window benchmarks_by_window "
        "baseline_intervals_by_window contract_effects_by_window sort_returns_by_window factor_regressions_by_window "
        "fama_macbeth_by_window information_coefficients_by_window quantile_returns_by_window "
        "classification_metrics_by_window model_comparisons_by_window trade_tests_by_window development specifications "
        "specification_estimates grid_summary grid_effects sequential_tests sequential_evidence commitments "
        "committed_accounts prospective_results",
    ),
    **_at_version(1, "test", "sequential"),
    **_at_version(1, "step", "datasets"),
    **_at_version(
        2,
        "table",
        "hypotheses deviations target_tapes buy_and_hold buy_and_hold_by_window data_coverage deflated_sharpe "
        "predictive_ability null_tests null_distributions detectable_effects",
    ),
    **_at_version(2, "test", "bootstrap newey_west binomial kupiec t random_selection no_signal_null"),
    **_at_version(2, "engine", "event vectorized trades"),
    **_at_version(2, "reader", "yfinance files random_walk"),
    **_at_version(2, "step", "alignment decisions"),
    **_at_version(2, "record", "protocol validation digests labels files"),
}

RELEASES: dict[str, Methods] = {"0.1.0": FIRST_RELEASE, "0.2.0": _RELEASE_0_2_0}
"""Earliest first. A row is added when a release is made, and never edited."""


def release_with(methods: Methods) -> str | None:
    """The latest release that had exactly these versions, if any had."""
    matching = [release for release, versions in RELEASES.items() if versions == methods]
    return matching[-1] if matching else None


def newer_methods(methods: Methods, than: Methods) -> list[str]:
    """The names of the methods that both have, and whose version is higher in `methods`."""
    return [name for name, version in methods.items() if version > than.get(name, version)]
