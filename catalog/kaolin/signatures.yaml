format: 1
signatures:
  - code: namesake-installed
    says: ["This is the kaolin placeholder wheel"]
    cause: The package named kaolin on pip's index is only a placeholder for the library.
    fix: Put kaolin under `packages:`, and envbuild builds the real library from its repository.
