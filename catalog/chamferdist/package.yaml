format: 1
kind: sdist
modules: [chamferdist, chamferdist._C]
cuda: true
port: true
releases: [{version: 1.0.3, tested: 2.4}]
proof: checked
proven_with: [2.4]
