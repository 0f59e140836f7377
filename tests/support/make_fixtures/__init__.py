"""Makes the stored records that every later release must open. All prices are simulated.

`make fixtures` runs it, once for each release. A study is a function of a scratch `folder` to work in and of its
record's folder, `out`. There it leaves its data, and any further exports. `__main__` adds the rest.
"""
