"""Plumbing that every step shares. Imports nothing from the rest of dpm."""
