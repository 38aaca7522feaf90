"""Learners and planners for POMDPs. The names in __init__.pyi load lazily, so only deep agents load torch."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
