"""The releases of transformers that can read the models which an environment carries."""

# Earlier releases keep a cache of their own, in which a file's name is a hash of its address.
READS_HUB_CACHE = ">=4.22"
CAUSE = (
    "transformers before 4.22 does not read the hub's cache, so it would not find the `hf` assets, "
    "and it may not download beside them"
)
FIX = (
    f'Ask for "transformers{READS_HUB_CACHE}". To keep the old release, download the model, carry '
    "its folder as a `path` asset in place of each `hf` one, and load it from that folder."
)
