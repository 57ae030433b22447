format: 1
kind: git
address: https://gitlab.inria.fr/bkerbl/simple-knn.git
reads_requirements: true
namesake: a classifier
modules: [simple_knn._C]
cuda: true
port: true
releases: [{version: 0.0.0, rev: main, cuda: 11-, tested: 1.12-2.8}]
