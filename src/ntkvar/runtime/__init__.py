"""What surrounds a job of any kind: its plan, device, store, provenance and cost."""
