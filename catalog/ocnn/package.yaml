format: 1
modules: [ocnn]
requires: [torchvision]
bounds:
- {bound: ocnn<2.3, torch: -2.0, why: ocnn from 2.3 cannot be imported beside the Triton of torch 2.0}
proof: checked
proven_with: [2.0, 2.8]
