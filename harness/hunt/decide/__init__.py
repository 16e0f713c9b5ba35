"""What a hunt runs next and what it may conclude, as pure functions of the counts so far.

`bisect`, `verify`, `isolate` and `repro` each serve the command of that name. None keeps state, so
a hunt resumes by counting its recorded attempts and asking again. Only `bisect` imports numpy.

With several workers, count results in the order in which their runs were submitted, and pass the
rest as `pending`: a crash finishes sooner than a pass, so the order of completion is biased.
"""
