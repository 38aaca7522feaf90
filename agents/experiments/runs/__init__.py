"""One run: its config, folder, checkpoint and log."""
