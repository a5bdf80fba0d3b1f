"""A folder for each kind of experiment. `contract` says what the workflow asks of one."""
