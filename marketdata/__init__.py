"""From providers and files to a panel of aligned prices."""

ALIGNMENT_VERSION = 2
"""The version of the method that screens and aligns bars into a panel. It is raised whenever a change alters one."""
