"""One file per way to ask a host about its GPUs. Each has a `read` that returns an `Inventory`."""
