"""Ranking memories by what they can learn to predict."""
