"""The trials of `prereg develop`: what each records, where they are kept, and how the ledger seals them."""
