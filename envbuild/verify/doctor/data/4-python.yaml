# Python does not find a module or a name, or cannot load a file of weights.
format: 1
signatures:
  # A folder with no __init__.py loses to a package that is installed in the usual way.
  - code: bare-folder-imported
    says: &bare ["cannot import name {name} from {module} (unknown location)"]
    where: {module: '\w+'}
    lookup: catalog
    cause: &only-a-folder >-
      {module} is not installed for the Python that ran. Python imported a bare folder of that name
      in its place, which has no __init__.py and so no {name}.
    fix: >-
      Add {package} to the recipe, under `packages:`; envbuild knows where to get it. If you did
      install it with `-e`, run from another folder.

  - code: bare-folder-imported
    says: *bare
    where: {module: '[\w.]+'}
    cause: *only-a-folder
    fix: >-
      Add the package that provides {module} to the recipe, under `pip:`, or put the folder of its
      setup.py under `packages:`. `{module}.__path__` shows the bare folder; if it is empty, fetch
      the repository's submodules. If you did install it with `-e`, run from another folder.

  - code: folder-hides-package
    says:
      - "cannot import name {part} from {package} ({path})"
      - "cannot import name {part} from partially initialized module {package} (most likely due to a circular import) ({path})"
    where:
      part: &compiled '_C\w*|_\w*(ext|backend|cuda|cpp)|\w+_(cuda|ext|cpp|gpu)|csrc'
      path: '(?!.*-packages/)(?P<folder>.*)/__init__\.py'
    cause: >-
      Python imports {package} from the source folder {folder}, which lacks the compiled module
      {part}. That folder hides any installed {package}.
    fix: >-
      Run from another folder, or compile in place with `python setup.py build_ext --inplace`. In a
      recipe with `project:`, a `path` package's compiled modules are found from the checkout too.

  - code: compiled-part-missing
    says:
      - "cannot import name {part} from {package}"
    where: {part: *compiled, package: '(?!partially$)[\w.]+'}
    cause: &not-compiled >-
      {package} was installed without its compiled module {part}. The build was skipped or failed,
      often in silence because it found no torch or no nvcc, or it was made for another Python.
    fix: &compile-it >-
      Name the package, or the folder of its setup.py, under `packages:` and run
      `envbuild make RECIPE`. By hand, install it again with torch and nvcc present and with
      --no-build-isolation.

  - code: compiled-part-missing
    says: ["cannot import name {part} from partially initialized module {package}"]
    where: {part: *compiled}
    cause: *not-compiled
    fix: *compile-it

  - code: removed-python-api
    says:
      - "module {module} has no attribute {name}"
      - "cannot import name {name} from {module}"
      - "Error: No module named {module}"
      - "{function}() got an unexpected keyword argument {keyword}"
      - "{function}() missing 1 required positional argument: {keyword}"
    lookup: removed
    cause: "The code is older than its {package}: {break}."
    fix: >-
      {advice} Or use {package} before {since}. `envbuild port DIR` finds such places, and
      `envbuild port DIR --write` mends those that it can.

  - code: compiled-part-missing
    says: &no-module ["Error: No module named {module}"]
    where:
      module: '(?P<package>(?!torch\.|numpy\.)[\w.]+)\.(?P<part>_C\w*|_\w*(ext|backend|cuda|cpp)|\w+_(cuda|ext|cpp|gpu)|csrc)'
    cause: *not-compiled
    fix: *compile-it

  - code: compiled-part-missing
    says: ["Failed to load custom C++ ops", "NameError: name _C is not defined", "Could not import _ext module"]
    cause: >-
      The package's compiled module is missing or does not load, and the package went on without it.
      Any error about a name or a NoneType that follows is a consequence.
    fix: *compile-it

  - code: compiled-part-missing
    says: ["Could not find {path}", "No such file or directory: {path}"]
    where: {path: '.*-packages/(?P<package>\w+)/(.*/)?(?P<part>[\w.-]+\.so)'}
    cause: *not-compiled
    fix: *compile-it

  - code: folder-hides-package
    says:
      - "; {package} is not a package"
      - "partially initialized module {package} has no attribute"
    fallback: true
    explains: [missing-module, other-version]
    cause: The {package} that Python imported lacks what the code asks of it.
    perhaps: a file or folder of that name, beside the script or in the current folder, hides the real one.
    fix: >-
      Print `{package}.__spec__` to see what was imported. Rename that file or folder, or run from
      another folder. If it is the right one, it is incomplete or two modules import each other.

  - code: pickle-from-numpy2
    says: ["No module named numpy._core"]
    cause: The file or package was made with NumPy 2, and a NumPy before 1.26.1 is installed.
    fix: 'Install "numpy>=1.26.1", which can read it, or save the file again with your own NumPy.'

  - code: numpy2-integer-range
    says: ["Python integer {number} out of bounds for {type}"]
    cause: >-
      The code puts {number} into NumPy's {type}, which cannot hold it. NumPy 1 wrapped such a number
      around or chose a wider type, and NumPy 2 raises an error.
    fix: >-
      Write the value that was meant, such as np.iinfo(np.{type}).max for -1 in an unsigned type, or
      use a wider type. `envbuild port DIR --write` mends literals. Or install "numpy<2".

  - code: scalar-tensor-indexed
    says: ["invalid index of a 0-dim tensor"]
    cause: >-
      The code indexes a tensor that has no dimensions, as `loss.data[0]` does. That was how to get
      a number before torch 0.4.
    fix: Write `loss.item()`. `envbuild port DIR --write` does that where it can tell that the tensor is a loss.

  - code: compiled-function-arguments
    says: ["{function}(): incompatible function arguments", "{function}(): incompatible constructor arguments"]
    cause: The installed build of {function} takes other arguments than the code passes.
    perhaps: >-
      the code was written for another release of that package, or for a fork of it, or the
      extension was not compiled again after its source changed.
    fix: >-
      Compare the listed signatures with what follows "Invoked with", keywords and types included.
      Pin the release of the code's day (`as_of:` in the recipe), or rebuild the repository's own
      extension with `envbuild make RECIPE`.

  - code: python-too-old
    says:
      - "TypeError: type object is not subscriptable"
      - "unsupported operand type(s) for |: type and"
      - "unsupported operand type(s) for |: types.GenericAlias and"
      - "cannot import name {name} from typing ("
      - "module functools has no attribute cache"
    cause: The code, or a package that it imports, needs a newer Python than this one.
    fix: Raise `python:` in the recipe, or pin an older release of the package in the traceback's last frame.

  - code: local-rank-spelling
    says: ["unrecognized arguments: --local-rank"]
    cause: From torch 2.0 the launcher passes --local-rank, and the script's parser knows only --local_rank.
    fix: Give the option both spellings; `envbuild port DIR --write` does that.

  - code: weights-only-default
    says: ["Weights only load failed", "WeightsUnpickler error"]
    cause: >-
      From torch 2.6, torch.load has weights_only=True by default, and refuses a checkpoint that
      holds more than tensors.
    fix: >-
      If you trust the file, pass weights_only=False; such a file can run any code.
      `envbuild port DIR --write` adds that argument.

  - code: checkpoint-damaged
    says:
      - "PytorchStreamReader failed reading zip archive"
      - "UnpicklingError: invalid load key"
      - "Error while deserializing header"
      - "unexpected EOF, expected ... more bytes"
      - "pickle data was truncated"
    cause: >-
      The file is no whole checkpoint. Its download was cut short, or it is a Git LFS pointer or a
      web page that was saved under the checkpoint's name.
    fix: Look at the file's size and first bytes, and download it again (`git lfs pull` in a clone).

  - code: checkpoint-mismatch
    says: ["Error(s) in loading state_dict for {model}"]
    cause: The checkpoint's names or shapes are not those of {model}.
    perhaps: >-
      it was saved with other settings, by another version of the code or of a library, or from a
      model wrapped in DataParallel.
    fix: Use the settings and versions that go with the checkpoint. If its keys start with "module.", remove that.

  - code: weights-not-offline
    says:
      - "LocalEntryNotFoundError"
      - "couldn't find it in the cached files"
      - "couldn't find them in the cached files"
      - "download_url_to_file ... urlopen"
    cause: The code downloads pretrained weights when it starts, and cannot reach their server.
    fix: Name the weights under `assets:` in the recipe, so that the image and the bundle carry them.

  - code: protobuf-too-new
    says: ["Descriptors cannot not be created directly", "Descriptors cannot be created directly"]
    cause: A package, often tensorboardX or wandb, has code that was generated for protobuf before 4.
    fix: 'Install "protobuf<3.21"; in a recipe, put that under `pip:`.'

  - code: version-refused
    says: ["{package}=={version} is used but incompatible"]
    where: {version: '\d.*'}
    cause: One package checks the version of another, and refuses {package} {version}.
    fix: Pin {package} in the recipe to the range that the message gives.

  - code: missing-module
    says: *no-module
    where: {module: '\w+'}
    lookup: catalog
    fallback: true
    cause: &not-installed "{module} is not installed for the Python that ran. It comes with the package {package}."
    fix: Add {package} to the recipe, under `packages:`; envbuild knows where to get it.

  - code: missing-module
    says: *no-module
    lookup: pip
    fallback: true
    cause: *not-installed
    fix: Add {package} to the recipe, under `pip:`.

  - code: compiled-part-missing
    says: *no-module
    where: {module: '_ext|\w+_(cuda|ext|cpp|gpu)'}
    fallback: true
    cause: Python does not find {module}.
    perhaps: it is a compiled extension, as its name suggests, and was not built for the Python that ran.
    fix: Put the folder of its setup.py under `packages:`; `envbuild init DIR` finds such folders.

  - code: missing-module
    says: *no-module
    where: {module: '\w+'}
    fallback: true
    cause: "{module} is neither installed for the Python that ran, nor in a folder that it searches."
    fix: >-
      Add the package that provides {module} to the recipe, under `pip:` or `packages:`. If it is the
      project's own, run from the project's root, or put that folder on PYTHONPATH.

  - code: other-version
    says: *no-module
    where: {module: '(?P<package>\w+)\.[\w.]+'}
    fallback: true
    cause: The {package} that Python found has no module {module}.
    perhaps: it is another version than the code was written for, or that module is a compiled one and was never built.
    fix: &pin-it >-
      Pin the version of {package} that the authors used; `{package}.__file__` shows which copy was
      found. If {package} has a setup.py in the repository, put that folder under `packages:`.

  - code: other-version
    says: ["cannot import name {name} from {module}", "module {module} has no attribute {name}"]
    where: {module: '(?!partially$)(?P<package>\w+)[\w.]*'}
    fallback: true
    cause: The {module} that Python found has no {name}.
    perhaps: it is another version than the code was written for, or an unrelated module or source folder of the same name.
    fix: *pin-it
