import yaml  # noqa: F401  (in no requirements file, as happens)
from PIL import Image
from torchvision import transforms


def as_tensor(width, height):
    return transforms.ToTensor()(Image.new("RGB", (width, height)))
