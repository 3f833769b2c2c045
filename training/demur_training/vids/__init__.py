"""Regression by VIDS."""
