"""From a table of steps to `Episodes`."""
