"""InformedQ: a policy for a simulator, learned from its true states and from retrying each action."""
