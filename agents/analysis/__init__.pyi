from .inspection.pictures import inspect as inspect
