import torch
from knn_cuda import KNN
from pointnet2_ops import pointnet2_utils


class Group(torch.nn.Module):
    def __init__(self, groups, size):
        super().__init__()
        self.groups = groups
        self.knn = KNN(k=size, transpose_mode=True)

    def forward(self, points):
        chosen = pointnet2_utils.furthest_point_sample(points, self.groups)
        channels = points.transpose(1, 2).contiguous()
        centres = pointnet2_utils.gather_operation(channels, chosen).transpose(1, 2).contiguous()
        _, neighbours = self.knn(points, centres)
        return centres, neighbours
