from .advice.advice import Advice as Advice
from .advice.verdict import Verdict as Verdict
from .agent import LatentAgent as LatentAgent
from .episodes import Column as Column
from .episodes import Episodes as Episodes
from .fit import fit_pomdp as fit_pomdp
from .logs.reader import read_log as read_log
from .result import Fit as Fit
