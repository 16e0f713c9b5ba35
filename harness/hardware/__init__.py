"""What this host has, which lane that makes it, and who may use which device when."""
