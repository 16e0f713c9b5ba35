"""Keep one issue for each fault, and one comment on a pull request, up to date on GitHub."""
