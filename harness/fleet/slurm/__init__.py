"""`--on slurm`: attempts run in Slurm jobs, and come back through the shared file system.

run, hunts, compare   what each command submits
dispatch              from jobs to attempts, each recorded once
queue                 submits job arrays, follows them, and cancels them
node, errands         what runs inside a Slurm job
"""
