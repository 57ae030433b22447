format: 1
modules: [ocnn]
requires: [torchvision]
