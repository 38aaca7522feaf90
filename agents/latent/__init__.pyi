from .agent import LatentAgent as LatentAgent
from .episodes import Episodes as Episodes
from .fit import Fit as Fit
from .fit import fit_pomdp as fit_pomdp
from .log import read_log as read_log
