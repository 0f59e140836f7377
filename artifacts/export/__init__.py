"""A study's results or plan, in the forms that journals and registries take."""
