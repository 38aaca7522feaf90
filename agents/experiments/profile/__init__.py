"""The memory benchmark's folder: its finished trials, its tables and its figure."""
