"""The largest counts that planning accepts. Each is far above real use, so that a slip is refused at once."""

from pomdp_gym._checks import MAX_EPISODE_STEPS

MAX_SECONDS = 10**7  # four months
MAX_ITERATIONS = 10**7
MAX_SIMULATIONS = 10**7
MAX_EPISODES = 10**7
MAX_HORIZON = MAX_EPISODE_STEPS
