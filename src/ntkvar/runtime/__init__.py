"""The contract of an experiment, and the running of a job: its log, device, units and cost."""
