"""Install an engine build; start, watch and stop its server."""
