"""Work on users' own code: init, scan and port."""
