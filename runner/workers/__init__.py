"""Runs Python in other processes.

`process` starts one fresh interpreter and calls it, and `child` is the code that runs inside it. `local` spreads tasks
over several such processes, and `cluster` over a Dask cluster. Both follow `interface`.
"""
