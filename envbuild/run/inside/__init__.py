"""These scripts run in the built environment, on Python 3.7 and later."""
