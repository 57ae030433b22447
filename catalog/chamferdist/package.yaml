format: 1
kind: sdist
modules: [chamferdist, chamferdist._C]
cuda: true
port: true
releases: [{version: 1.0.3, tested: 2.4 2.11}]
proof: checked
proven_with: [2.4, 2.11]
