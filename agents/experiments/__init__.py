"""Runs, sweeps, reports and the command line. Nothing else in the project imports this package."""
