import json

import torch
from extensions.chamfer_dist import chamfer_distance
from models.grouping import Group
from utils.images import as_tensor

device = "cuda" if torch.cuda.is_available() else "cpu"
# Ten points on a line, at 1, 2, 4, ... 512.
line = torch.zeros(1, 10, 3, device=device)
line[0, :, 0] = 2.0 ** torch.arange(10)
centres, neighbours = Group(groups=3, size=2)(line)
result = {
    "centres": centres[0, :, 0].tolist(),
    "neighbours": neighbours[0].tolist(),
    "chamfer": chamfer_distance(centres, centres + 1).item(),
    "image": list(as_tensor(4, 2).shape),
}
print(json.dumps(result))
