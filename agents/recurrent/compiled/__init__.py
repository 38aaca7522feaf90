"""Fast paths on numpy arrays, for exact built-in types on a CPU. Tests hold each equal to its torch path."""
