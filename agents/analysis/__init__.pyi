from .benchmark.run import bench as bench
from .inspection.pictures import inspect as inspect
