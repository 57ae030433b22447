format: 1
kind: paper
namesake: a library for signal processing
