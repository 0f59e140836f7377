"""The result tables. A panel's rows come from its series and notes; verdicts and deviations, from the ledger."""
