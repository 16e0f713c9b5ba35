"""Bring in history from elsewhere. Each format's reader yields executions; `intake` saves them."""
