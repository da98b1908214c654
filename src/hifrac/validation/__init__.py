"""Splits, scores, calibration and the feature audit."""
