"""Model files: Cassandra's .pomdp text, POMDPX, and our own .npz, which holds any model."""

from pomdp_gym.formats.errors import FormatError
from pomdp_gym.formats.files import MODEL_SUFFIXES, is_model_path, load_pomdp, save_pomdp
from pomdp_gym.formats.nearest import nearest_for_pomdp_format

__all__ = [
    "MODEL_SUFFIXES",
    "FormatError",
    "is_model_path",
    "load_pomdp",
    "nearest_for_pomdp_format",
    "save_pomdp",
]
