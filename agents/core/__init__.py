"""What all agents share: trackers, spaces, envs, storage and evaluation."""
