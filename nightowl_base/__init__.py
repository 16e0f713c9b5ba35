"""What every other package stands on: errors, file reading, intervals and secrets."""
