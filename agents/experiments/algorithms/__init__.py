"""What `--algo` can name."""
