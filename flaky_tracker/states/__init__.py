"""What the history says. `flaky_tracker.states.survey.survey` is the way in."""
