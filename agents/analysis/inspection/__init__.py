"""Pictures of what an agent remembers: one episode over time, and the agent as a small controller."""
