"""Send an image to a registry, an archive, a SIF or a squashfs."""
