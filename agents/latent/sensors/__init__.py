"""Observations that are made of columns. Each column falls into cells, so inference reads only a table."""
