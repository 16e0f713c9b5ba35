"""Any task of lm-eval, with the config format and the pass rule of vLLM's lm-eval check."""
