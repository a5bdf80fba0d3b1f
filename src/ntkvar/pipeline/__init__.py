"""From a config to finished outputs: loading, planning jobs, merging and estimating."""
