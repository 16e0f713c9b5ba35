"""Teacher-forced log-probabilities: how likely the engine finds a fixed text, token by token."""
