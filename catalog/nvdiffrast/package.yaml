format: 1
kind: git
address: https://github.com/NVlabs/nvdiffrast.git
archive: https://github.com/NVlabs/nvdiffrast/archive/{rev}.tar.gz
reads_requirements: true
# Releases before 0.4 compile at first use: name one with `git` and `rev`, and set `dev: true`.
# Its licence forbids commercial use.
modules: [nvdiffrast.torch]
releases: [{version: 0.4.0, rev: v0.4.0, cuda: 11-, tested: 2.1-2.9}]
