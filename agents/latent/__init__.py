"""Fitting a POMDP to episodes, and an agent that plans in it. Names load lazily, and none needs torch."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
