"""This package runs a user's command in a built environment. Start with `command.py`.

The other modules each prepare one thing around the command: its folders, its variables, its ports,
and what pip has added. `launch.py` starts it, through the scripts in `inside/`.
"""
