"""Judge a measurement against a reference. Nothing here touches a server, a file or a clock."""

# How often a gate may fail a healthy engine: for a nightly, less than once a quarter.
FALSE_ALARM_RATE = 0.01
