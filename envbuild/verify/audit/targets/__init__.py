"""Open each kind of thing that can be audited as an AuditedEnvironment."""
