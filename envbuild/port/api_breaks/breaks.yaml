# What a newer Python or library breaks in a project's code. docs/development.md explains the fields.
# `renamed` and `moved` (for modules) give successors; `gone` gives advice. The longest name wins.
# A successor does the same as the old name on every release, unless its group says `portable: false`.
format: 1

breaks:
  - package: python
    since: 3.8
    renamed: {time.clock: time.process_time}  # on Linux, it counted the processor's time
  - package: python
    since: 3.9
    renamed:
      # math.gcd is never negative. The old function had the sign of b, or of a if b is 0.
      fractions.gcd: {to: '(lambda a, b: math.gcd(a, b) * (-1 if (b or a) < 0 else 1))', module: math}
      base64.encodestring: base64.encodebytes
      base64.decodestring: base64.decodebytes
    calls:
      - {name: json.loads, keyword: encoding, to: ''}
  - package: python
    since: 3.10
    renamed:
      collections.Callable: collections.abc.Callable
      collections.Collection: collections.abc.Collection
      collections.Container: collections.abc.Container
      collections.Generator: collections.abc.Generator
      collections.Hashable: collections.abc.Hashable
      collections.ItemsView: collections.abc.ItemsView
      collections.Iterable: collections.abc.Iterable
      collections.Iterator: collections.abc.Iterator
      collections.KeysView: collections.abc.KeysView
      collections.Mapping: collections.abc.Mapping
      collections.MutableMapping: collections.abc.MutableMapping
      collections.MutableSequence: collections.abc.MutableSequence
      collections.MutableSet: collections.abc.MutableSet
      collections.Reversible: collections.abc.Reversible
      collections.Sequence: collections.abc.Sequence
      collections.Set: collections.abc.Set
      collections.Sized: collections.abc.Sized
      collections.ValuesView: collections.abc.ValuesView
  - package: python
    since: 3.11
    gone:
      inspect.getargspec: Use inspect.getfullargspec, whose result has more fields and calls `keywords` `varkw`.
      inspect.formatargspec: Use inspect.signature.
  - package: python
    since: 3.12
    renamed:
      imp.reload: importlib.reload
      configparser.SafeConfigParser: configparser.ConfigParser
      importlib.find_loader:
        to: importlib.util.find_spec
        module: importlib.util
        only_calls: {most_positional: 1, without_keywords: [path], result_is_tested: true}
        fix: Use importlib.util.find_spec, whose result has the loader as `loader`.
      # NumPy supports its distutils only with a setuptools below 60.
      numpy.distutils.misc_util.get_numpy_include_dirs:
        {to: '(lambda: [numpy.get_include()])', module: numpy, also_for: [setuptools, 60]}
      numpy.distutils.core.setup:
        to: setuptools.setup
        module: setuptools
        also_for: [setuptools, 60]
        only_calls: {without_keywords: [configuration, data_files, libraries]}
        fix: Use setuptools.setup, and list the extensions in its `ext_modules`.
    gone:
      imp: Use importlib.util.spec_from_file_location or importlib.import_module.
      numpy.distutils: Use setuptools, with numpy.get_include() for the headers.
  - package: python
    since: 3.13
    renamed: {pipes.quote: shlex.quote}
    gone:
      pipes: Use subprocess.
      imghdr: Ask Pillow for the image's format.
      cgi: Use html, email or urllib.parse.

  - package: setuptools
    since: 82
    gone: {pkg_resources: 'Use importlib.metadata, importlib.resources or packaging.'}

  - package: torch
    since: 1.0
    gone:
      torch.utils.ffi: Write the binding in C++ with torch/extension.h, and build it with torch.utils.cpp_extension.
    calls:
      - name: torch.Tensor.data
        values: scalar-indexed
        text: .data[0]
        to: .item()
        cause: from torch 1.0, a loss or another tensor with no dimensions cannot be indexed with `.data[0]`
        fix: Write .item() in its place.
      - name: torch.Tensor.data
        values: loss-indexed
        text: .data[0]
        severity: warning
        cause: from torch 1.0, `.data[0]` fails if this loss is a single number
        fix: If it is, write .item() in its place.
  - package: torch
    since: 1.4
    renamed: {torch.hub._download_url_to_file: torch.hub.download_url_to_file}
  - package: torch
    since: 1.1
    renamed:
      torch.utils.model_zoo._download_url_to_file: torch.hub.download_url_to_file
      torch.utils.model_zoo.urlparse: urllib.parse.urlparse
      torch.utils.model_zoo.HASH_REGEX: torch.hub.HASH_REGEX
  - package: torch
    since: 1.8
    gone:
      torch.rfft: Use torch.fft.rfftn, which gives a complex tensor, and torch.view_as_real.
      torch.irfft: Use torch.view_as_complex and torch.fft.irfftn.
      torch.ifft: Use torch.view_as_complex and torch.fft.ifftn.
  - package: torch
    since: 1.9
    renamed:
      torch._six.PY2: {to: 'False'}
      torch._six.PY3: {to: 'True'}
      torch._six.int_classes: int
      torch._six.container_abcs: {to: collections.abc, module: collections.abc}
      torch._six.queue: {to: queue, module: queue}
      torch._six.istuple: {to: '(lambda value: isinstance(value, tuple))'}
      torch._six.imap: map
      torch._six.FileNotFoundError: FileNotFoundError
      torch._six.builtins: {to: builtins, module: builtins}
      torch._six.StringIO: io.StringIO
    gone:
      torch.autograd.gradcheck.zero_gradients: Set each tensor's grad to None.
  - package: torch
    since: 1.11
    renamed: {torch._six.PY37: {to: 'True'}}
  - package: torch
    since: 1.13
    gone:
      torch.solve: Use torch.linalg.solve(A, B), which takes the arguments the other way round and gives only the solution.
      torch.lstsq: Use torch.linalg.lstsq(A, B), which takes the arguments the other way round.
      torch.eig: Use torch.linalg.eig, which gives complex tensors.
      torch.matrix_rank: Use torch.linalg.matrix_rank.
  - package: torch
    since: 2.0
    renamed:
      torch._six.string_classes: {to: '(str, bytes)'}
      torch._six.inf: math.inf
      torch._six.nan: math.nan
    gone:
      torch._six: Use Python 3's own feature.
      torch.symeig: Use torch.linalg.eigh, with UPLO="U" to read the same triangle.
    calls:
      - name: --local_rank
        to: --local-rank
        severity: warning
        cause: from torch 2.0, torch.distributed.launch passes --local-rank, which this parser refuses
        fix: Give the option both spellings.
  - package: torch
    since: 2.3
    gone: {torch._utils._accumulate: Use itertools.accumulate.}
  - package: torch
    since: 2.6
    portable: false
    calls:
      - name: torch.load
        lacks: weights_only
        to: 'False'
        unless_passed_to: load_state_dict
        severity: warning
        cause: from torch 2.6, torch.load refuses a file that holds more than tensors, such as NumPy arrays or parsed arguments
        fix: List the file's classes with torch.serialization.add_safe_globals. If you trust your files, `envbuild port DIR --write --trust-checkpoints` passes weights_only=False.
        risk: with weights_only=False, as before torch 2.6, a file that torch.load reads can run any code
  - package: torch
    since: 2.7
    calls:
      - {name: torch.optim.lr_scheduler.CosineAnnealingLR, keyword: verbose, to: ''}
      - {name: torch.optim.lr_scheduler.CosineAnnealingWarmRestarts, keyword: verbose, to: ''}
      - {name: torch.optim.lr_scheduler.CyclicLR, keyword: verbose, to: ''}
      - {name: torch.optim.lr_scheduler.ExponentialLR, keyword: verbose, to: ''}
      - {name: torch.optim.lr_scheduler.LambdaLR, keyword: verbose, to: ''}
      - {name: torch.optim.lr_scheduler.MultiStepLR, keyword: verbose, to: ''}
      - {name: torch.optim.lr_scheduler.OneCycleLR, keyword: verbose, to: ''}
      - {name: torch.optim.lr_scheduler.ReduceLROnPlateau, keyword: verbose, to: ''}
      - {name: torch.optim.lr_scheduler.StepLR, keyword: verbose, to: ''}

  - package: torchvision
    since: 0.10
    gone:
      torchvision.ops._new_empty_tensor: Remove the code; torch handles empty tensors itself.
      torchvision.ops.misc._output_size: Remove the code; torch handles empty tensors itself.
  - package: torchvision
    since: 0.11
    renamed: {torchvision.models.utils.load_state_dict_from_url: torch.hub.load_state_dict_from_url}
    gone: {torchvision.models.utils: Use torch.hub.}
  - package: torchvision
    since: 0.13
    renamed:
      torchvision.transforms.Scale: torchvision.transforms.Resize
      torchvision.transforms.RandomSizedCrop: torchvision.transforms.RandomResizedCrop
  - package: torchvision
    since: 0.15
    gone:
      torchvision.models.resnet.model_urls: Use the weights' own address, as in ResNet50_Weights.IMAGENET1K_V1.url.
      torchvision.models.vgg.model_urls: Use the weights' own address, as in VGG16_Weights.IMAGENET1K_V1.url.
  - package: torchvision
    since: 0.17
    renamed:
      torchvision.transforms.functional_tensor.rgb_to_grayscale: torchvision.transforms.functional.rgb_to_grayscale
    gone:
      torchvision.transforms.functional_tensor: Use torchvision.transforms.functional.
      torchvision.transforms.functional_pil: Use torchvision.transforms.functional.

  - package: numpy
    since: 1.23
    gone: {numpy.asscalar: Use the array's item()., numpy.alen: Use len.}
  - package: numpy
    since: 1.24
    renamed:
      numpy.float: float
      numpy.int: int
      numpy.complex: complex
      numpy.object: object
      numpy.str: str
      numpy.unicode: str
      numpy.typeDict: numpy.sctypeDict
  - package: numpy
    since: 1.24
    until: 2.0
    portable: false  # from 2.0, these are NumPy's own types
    renamed: {numpy.bool: bool, numpy.long: int}
  - package: numpy
    since: 2.0
    renamed:
      numpy.float_: numpy.float64
      numpy.complex_: numpy.complex128
      numpy.cfloat: numpy.complex128
      numpy.longfloat: numpy.longdouble
      numpy.string_: numpy.bytes_
      numpy.unicode_: numpy.str_
      numpy.bool8: numpy.bool_
      numpy.int0: numpy.intp
      numpy.uint0: numpy.uintp
      numpy.Inf: numpy.inf
      numpy.Infinity: numpy.inf
      numpy.infty: numpy.inf
      numpy.PINF: numpy.inf
      numpy.NINF: {to: '(-math.inf)', module: math}
      numpy.NaN: numpy.nan
      numpy.NAN: numpy.nan
      numpy.product: numpy.prod
      numpy.cumproduct: numpy.cumprod
      numpy.alltrue: numpy.all
      numpy.sometrue: numpy.any
      numpy.round_: numpy.round
      numpy.mat: numpy.asmatrix
      numpy.lib.pad: numpy.pad
      numpy.lib.arraysetops.isin: numpy.isin
      numpy.lib.arraysetops.unique: numpy.unique
      numpy.math: {to: math, module: math}
    gone:
      numpy.asfarray: Use numpy.asarray with a float dtype.
      numpy.find_common_type: Use numpy.result_type.
      numpy.sctypes: Name the types, or use numpy.issubdtype.
      numpy.maximum_sctype: Name the type.
      numpy.msort: Use numpy.sort with axis=0.
      numpy.VisibleDeprecationWarning: Import it from numpy.exceptions.
      numpy.ComplexWarning: Import it from numpy.exceptions.
      numpy.AxisError: Import it from numpy.exceptions.
      numpy.lib.function_base: Import the function from numpy itself.
      numpy.lib.arraysetops: Import the function from numpy itself.
    calls:
      - &out-of-range
        name: numpy.uint8
        values: integer-out-of-range
        to: the wrapped number
        cause: from numpy 2.0, a number that $0 cannot hold raises OverflowError, and is not wrapped around
        fix: Write the number that NumPy 1 made of it. For -1 in an unsigned type, that is the type's largest.
      - {<<: *out-of-range, name: numpy.uint16}
      - {<<: *out-of-range, name: numpy.uint32}
      - {<<: *out-of-range, name: numpy.uint64}
      - {<<: *out-of-range, name: numpy.int8}
      - {<<: *out-of-range, name: numpy.int16}
      - {<<: *out-of-range, name: numpy.int32}
  - package: numpy
    since: 2.4
    renamed:
      numpy.in1d: {to: numpy.isin, module: numpy, then: .ravel()}
  - package: numpy
    since: 2.4
    portable: false
    renamed: {numpy.trapz: numpy.trapezoid}

  - package: scipy
    since: 1.3
    renamed:
      scipy.misc.comb: scipy.special.comb
      scipy.misc.factorial: scipy.special.factorial
      scipy.misc.logsumexp: scipy.special.logsumexp
    gone:
      scipy.misc.imread: Use imageio.imread.
      scipy.misc.imsave: Use imageio.imwrite, after scaling the values to bytes.
      scipy.misc.imresize: Use Pillow's Image.resize, which takes the width first.
      scipy.misc.toimage: Use Pillow's Image.fromarray, after scaling the values to bytes.
      scipy.ndimage.imread: Use imageio.imread.
  - package: scipy
    since: 1.6
    renamed:
      scipy.spatial.transform.Rotation.from_dcm: {to: scipy.spatial.transform.Rotation.from_matrix, module: scipy.spatial.transform}
  - package: scipy
    since: 1.14
    portable: false
    renamed:
      scipy.integrate.trapz: scipy.integrate.trapezoid
      scipy.integrate.cumtrapz: scipy.integrate.cumulative_trapezoid
    gone:
      scipy.integrate.simps: Use scipy.integrate.simpson.
      scipy.interpolate.interp2d: Use RectBivariateSpline or RegularGridInterpolator.

  - package: scikit-learn
    since: 0.20
    renamed: {sklearn.cross_validation.train_test_split: sklearn.model_selection.train_test_split}
    gone: {sklearn.cross_validation: Use sklearn.model_selection., sklearn.grid_search: Use sklearn.model_selection.}
  - package: scikit-learn
    since: 0.23
    moved: {sklearn.externals.joblib: joblib}
    gone:
      sklearn.externals.six: Use Python 3's own features.
      sklearn.utils.linear_assignment_: Use scipy.optimize.linear_sum_assignment, which gives rows and columns apart.
  - package: scikit-learn
    since: 0.24
    moved: {sklearn.neighbors.kde: sklearn.neighbors, sklearn.neighbors.kd_tree: sklearn.neighbors}
  - package: scikit-learn
    since: 1.4
    portable: false
    calls:
      - {name: sklearn.cluster.AgglomerativeClustering, keyword: affinity, to: metric}
      - {name: sklearn.preprocessing.OneHotEncoder, keyword: sparse, to: sparse_output}
  - package: scikit-learn
    since: 1.7
    portable: false
    calls:
      - {name: sklearn.manifold.TSNE, keyword: n_iter, to: max_iter}

  - package: scikit-image
    since: 0.18
    renamed:
      skimage.measure.compare_psnr:
        to: skimage.metrics.peak_signal_noise_ratio
        module: skimage.metrics
        only_calls: {most_positional: 2, without_keywords: [im_true, im_test, dynamic_range]}
        fix: Use skimage.metrics.peak_signal_noise_ratio(true, test, data_range=...).
      skimage.measure.compare_mse:
        to: skimage.metrics.mean_squared_error
        module: skimage.metrics
        only_calls: {without_keywords: [im1, im2]}
        fix: Use skimage.metrics.mean_squared_error, and pass the images by position.
    gone: {skimage.measure.compare_ssim: 'Use skimage.metrics.structural_similarity, with channel_axis and data_range.'}
  - package: scikit-image
    since: 0.19
    portable: false
    renamed:
      skimage.measure.marching_cubes_lewiner:
        to: skimage.measure.marching_cubes
        module: skimage.measure
        only_calls: {most_positional: 2, without_keywords: [use_classic]}
        fix: Use skimage.measure.marching_cubes, and name every argument after `level`.

  - package: pillow
    since: 10
    renamed:
      PIL.Image.ANTIALIAS: PIL.Image.LANCZOS
      PIL.Image.LINEAR: PIL.Image.BILINEAR
      PIL.Image.CUBIC: PIL.Image.BICUBIC
  - package: pillow
    since: 9
    renamed: {PIL.PILLOW_VERSION: PIL.__version__}

  - package: pyyaml
    since: 6
    calls:
      # What a call with no loader got from PyYAML 5.1 on.
      - {name: yaml.load, lacks: Loader, position: 2, to: yaml.FullLoader}
      - {name: yaml.load_all, lacks: Loader, position: 2, to: yaml.FullLoader}

  - package: timm
    since: 0.8
    portable: false
    moved:
      timm.models.layers.activations: timm.layers.activations
      timm.models.layers.drop: timm.layers.drop
      timm.models.layers.helpers: timm.layers.helpers
      timm.models.layers.mlp: timm.layers.mlp
      timm.models.layers.patch_embed: timm.layers.patch_embed
      timm.models.layers.weight_init: timm.layers.weight_init

  - package: huggingface-hub
    since: 0.26
    gone: {huggingface_hub.cached_download: Use hf_hub_download.}

  - package: tensorflow
    since: 2.0
    portable: false
    gone:
      tensorflow.Session: Import tensorflow.compat.v1 in its place, and call its disable_v2_behavior().
      tensorflow.placeholder: Import tensorflow.compat.v1 in its place, and call its disable_v2_behavior().
    # PyTorch code used these to write TensorBoard's logs. The writer refuses eager execution.
    renamed:
      tensorflow.summary.FileWriter:
        to: (tensorflow.compat.v1.disable_eager_execution() or tensorflow.compat.v1.summary.FileWriter)
        module: tensorflow
      tensorflow.Summary: {to: tensorflow.compat.v1.Summary, module: tensorflow}
      tensorflow.HistogramProto: {to: tensorflow.compat.v1.HistogramProto, module: tensorflow}

  # Not renamed: the code around these also assigns to `features`, which spconv 2 refuses.
  - package: spconv
    since: 2.0
    gone:
      spconv.SparseConvTensor: Import spconv.pytorch in its place, and write x = x.replace_feature(y) for x.features = y.
      spconv.SparseModule: Import spconv.pytorch in its place, and write x = x.replace_feature(y) for x.features = y.
      spconv.SparseSequential: Import spconv.pytorch in its place, and write x = x.replace_feature(y) for x.features = y.
      spconv.utils.VoxelGenerator: Use spconv.pytorch.utils.PointToVoxel.
      spconv.utils.VoxelGeneratorV2: Use spconv.pytorch.utils.PointToVoxel.
