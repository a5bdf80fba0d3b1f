"""What a run stores: its units, and the records beside its outputs."""
