"""PASQL and its exact analysis. Names load lazily, so that the settings load without numba."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
