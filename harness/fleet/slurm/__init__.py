"""`--on slurm`: attempts run in Slurm jobs, and come back through the shared file system.

run, hunts, compare   what each command submits
dispatch              from jobs to attempts, each recorded once
queue                 submits job arrays, follows them, and cancels them
node, errands         what runs inside a Slurm job

`run` submits one job array for each lane and number of GPUs. Each attempt is a task, and checks
that share an engine share a task. `repro -n N` is one array; with --warm, each of its -j tasks
keeps its engine. An array has at most 8 tasks for each job that may run at a time; beyond that, a
task runs several attempts.

One call of `squeue` covers all jobs: every 2 seconds at first, and once a minute after five
minutes. Jobs are cancelled by a name that is theirs alone. The job script holds no word of the
matrix: the checks travel in a file that only its owner can read, without their secrets.
"""
