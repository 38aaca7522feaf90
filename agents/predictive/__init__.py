"""The o-model and the r-model, planning with them, and the agents that learn their memory through them."""
