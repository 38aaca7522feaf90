"""The o-model and the r-model: their losses, their training data, and planning with them."""
