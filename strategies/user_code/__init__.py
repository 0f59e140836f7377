"""Runs the user's own Python, on the past alone, in a confined process apart from the runner's.

In the runner, `rules` and `features` call a `process`, which `launching` starts, and `feed` hands it rows. Inside it,
`child` imports the code and `handlers` call it with a `history`. `limits` says what it may open. `kernel` holds it to
that on Linux, and `guard` elsewhere.
"""
