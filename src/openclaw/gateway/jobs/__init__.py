"""Long jobs, which run in a process beside the gateway."""
