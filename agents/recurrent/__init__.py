"""A2C and PPO on one recurrent policy, for any memory and any auxiliary loss. `settings` loads no torch."""
