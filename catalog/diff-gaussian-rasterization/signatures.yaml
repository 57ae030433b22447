format: 1
signatures:
  - code: other-rasterizer-fork
    says:
      - "GaussianRasterizationSettings ... got an unexpected keyword argument"
      - "GaussianRasterizationSettings( ... required positional argument"
      - "rasterize_gaussians(): incompatible function arguments"
      - "= rasterizer( ... values to unpack"
    cause: >-
      Many papers change diff_gaussian_rasterization and keep its name. The installed one is another
      paper's or another version, with other arguments or results.
    fix: Build the repository's own copy, as a rule in submodules/, in an environment for this paper alone.
