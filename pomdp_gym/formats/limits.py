"""How large a model file may be."""

MAX_BYTES = 10**9
MAX_COUNT = 500_000  # of states, actions or observations; it also keeps a cell's key within 64 bits
MAX_ENTRIES = 10_000_000  # of one table, or of outcomes
