format: 1
signatures:
  - code: xformers-mismatch
    says: ["xFormers can't load C++/CUDA extensions", "xFormers wasn't build with CUDA support"]
    severity: warning
    cause: xformers was built for another torch or CUDA, so its compiled operators did not load.
    fix: Put xformers under `packages:` with no version, and envbuild picks the release for your torch.
