"""What an agent remembers, from Python and with no run folder."""
