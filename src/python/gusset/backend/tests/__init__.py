"""Selecting, planning, running and reporting tests."""
