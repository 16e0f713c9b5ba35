"""What hunts need to follow a number, with `--metric`, where they otherwise count failures."""
