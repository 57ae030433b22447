format: 1
signatures:
  - code: mamba-conv1d-mismatch
    says: ["causal_conv1d_fwd(): incompatible function arguments", "NoneType object has no attribute causal_conv1d_fwd"]
    cause: mamba-ssm calls causal-conv1d, which is missing or is a release with other arguments.
    fix: Name both under `packages:`, in the versions that the paper's authors list.
