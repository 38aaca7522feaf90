"""Runs, sweeps, reports and the command line. Nothing else in the project imports this package.

Names load lazily, because the command line must set its thread count before numpy loads.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
