"""How well an ensemble predicts, and how well each of its scores detects outliers."""
