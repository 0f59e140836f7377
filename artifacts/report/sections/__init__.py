"""The report's sections, one topic to a module. `catalog` puts them in order, and shows how to add one."""
