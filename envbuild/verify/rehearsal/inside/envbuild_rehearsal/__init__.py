"""Watch a command from inside each of its Pythons, and note in a journal what it does.

`start` runs the command. A .pth file then calls `watching.watch` in every Python that starts.
"""
