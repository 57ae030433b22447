format: 1
kind: torch
modules: [torchaudio]
proof: locked
