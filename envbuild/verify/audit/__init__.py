"""Read ELF and fatbin facts from files, and judge them without running anything."""
