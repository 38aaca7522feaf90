"""A2C and PPO on one recurrent policy and one collector. Importing `settings` loads no torch."""
