"""From providers and files to a panel of aligned prices."""

ALIGNMENT_VERSION = 2
"""The version of the method that screens and aligns bars into a panel. It is raised whenever a change alters one."""
DATASETS_VERSION = 1
"""The version of the method that reads a dataset, and says what was known of it on each session."""
