description: An extension written for THC and torch 1.0, ported to torch 2.3.1 as it is built.
proven: Built, audited and smoke-tested on the CPU; not yet on a GPU.
python: "3.11"
cuda: "12.1"
torch: 2.3.1
gpus: [RTX 3090]
packages:
  legacy_boxes: {path: ./legacy-thc, port: true}   # see the changes: envbuild port DIR --torch 2.3.1
smoke:
  - python -m legacy_boxes
