"""Memories: the cells that fold a history into a state. Subclass `Memory` to bring your own."""

from agents.memory.base import Memory
from agents.memory.check import check_memory
from agents.memory.lru import LRU
from agents.memory.rnn import GRU, LSTM
from agents.memory.transformer import Transformer

__all__ = ["CELLS", "GRU", "LRU", "LSTM", "Memory", "Transformer", "check_memory"]

CELLS: dict[str, type[Memory]] = {"lstm": LSTM, "gru": GRU, "lru": LRU, "transformer": Transformer}
