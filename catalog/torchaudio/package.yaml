format: 1
kind: torch
modules: [torchaudio]
never_from_git: true
proof: locked
