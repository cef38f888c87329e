"""Turning measured values into what a method expects."""
