"""What every other package stands on: errors, exit statuses, git, locks and users' files."""

from nightowl_base.aliases import follow_moves

# The key under which a run hands its order to pytest-xdist's workers.
WORKER_INPUT = "nightowl"

follow_moves()
