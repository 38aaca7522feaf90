"""Memories: the cells that fold a history into a state. Subclass `Memory` to bring your own."""

from agents.memory.base import Memory
from agents.memory.check import check_memory
from agents.memory.delta import Delta
from agents.memory.lru import LRU
from agents.memory.mingru import MinGRU
from agents.memory.rnn import GRU, LSTM
from agents.memory.scan import linear_scan
from agents.memory.transformer import Transformer

__all__ = [
    "CELLS",
    "GRU",
    "LRU",
    "LSTM",
    "Delta",
    "Memory",
    "MinGRU",
    "Transformer",
    "check_memory",
    "linear_scan",
]

CELLS: dict[str, type[Memory]] = {
    "lstm": LSTM,
    "gru": GRU,
    "lru": LRU,
    "transformer": Transformer,
    "mingru": MinGRU,
    "delta": Delta,
}
