"""The inside of the store: its tables, its databases, and how bundles get into them."""
