"""The study of the PNC predictor."""
