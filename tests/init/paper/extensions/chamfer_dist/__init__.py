import chamfer


def chamfer_distance(one, other):
    return chamfer.nearest(one, other).mean() + chamfer.nearest(other, one).mean()
