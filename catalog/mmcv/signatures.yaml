format: 1
signatures:
  - code: mmcv-major-version
    says:
      - "No module named mmcv.{name}"
      - "cannot import name {name} from mmcv"
      - "module mmcv has no attribute {name}"
    where: {name: 'runner|parallel|fileio|Config|ConfigDict|DictAction|Registry|build_from_cfg|print_log|ProgressBar|mkdir_or_exist|load|dump|jit'}
    cause: The code uses {name} of mmcv 1. mmcv 2 is installed, which moved that part to mmengine.
    fix: Put mmcv-full, which is mmcv 1 with its compiled operators, under `packages:` in place of mmcv.
