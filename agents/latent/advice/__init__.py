"""From a fit to a policy that can be trusted and deployed."""
