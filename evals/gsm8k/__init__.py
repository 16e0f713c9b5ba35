"""GSM8K, with the prompt, the scoring and the config format of vLLM's own check."""
