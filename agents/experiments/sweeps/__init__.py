"""Many runs: planning them, and the pools and locks that execute them."""
