from .algorithms.base import Algorithm as Algorithm
from .profile.files import write_profile as write_profile
from .runs.loading import load_run as load_run
from .runs.recorder import RunRecorder as RunRecorder
from .sweeps.function import train as train
