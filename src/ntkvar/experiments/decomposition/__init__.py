"""A user's own ensemble, with its variance split by source."""
