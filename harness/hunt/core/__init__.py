"""What every hunt has: a target, a repository, and a session that runs and stores it."""
