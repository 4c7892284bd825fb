"""Cron jobs as they are stored, and when they are due."""
