"""KNN and farthest-point sampling, through each library that offers them.

Each library is brought to one form. KNN takes points (B, N, 3) and queries (B, M, 3), and gives
indices and squared distances (or None), each [B][M][k]. Sampling gives indices, [B][count].
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Callable

from ..model import CPU, CUDA, Outcome, Skipped, expect
from . import reference


@dataclass(frozen=True)
class Knn:
    module: str
    call: Callable[[Any, Any, int], tuple[Any, Any]]
    k: int = 16
    devices: tuple[str, ...] = (CPU, CUDA)


@dataclass(frozen=True)
class Fps:
    module: str
    call: Callable[[Any, int], Any]
    devices: tuple[str, ...] = (CPU, CUDA)
    # False if the order of the samples is lost, and with it the way that ties were broken.
    ordered: bool = True


def _squares(distances: Any) -> Any:
    return (distances * distances.abs()).tolist()  # a negative distance stays wrong


def _knn_cuda(points: Any, queries: Any, k: int) -> tuple[Any, Any]:
    from knn_cuda import KNN

    distances, indices = KNN(k, transpose_mode=True)(points, queries)
    columns = (tensor.transpose(1, 2).contiguous() for tensor in (points, queries))
    other = KNN(k, transpose_mode=False)(*columns)[0].transpose(1, 2)
    same = other.shape == distances.shape and (other**2 - distances**2).abs().max() < 1e-4
    expect(same, "the two values of transpose_mode give different distances")
    return indices.tolist(), _squares(distances)


def _three_nn(points: Any, queries: Any, k: int) -> tuple[Any, Any]:
    from pointnet2_ops.pointnet2_utils import three_nn

    distances, indices = three_nn(queries, points)
    return indices.tolist(), _squares(distances)


def _pytorch3d_knn(points: Any, queries: Any, k: int) -> tuple[Any, Any]:
    from pytorch3d.ops import knn_points

    found = knn_points(queries, points, K=k)
    return found.idx.tolist(), found.dists.tolist()


def _flat(clouds: Any) -> tuple[Any, Any]:
    """torch-cluster's layout: all points in one list, and each one's cloud."""
    import torch

    owners = torch.arange(len(clouds), device=clouds.device).repeat_interleave(clouds.shape[1])
    return clouds.reshape(-1, 3), owners


def _cluster_knn(points: Any, queries: Any, k: int) -> tuple[Any, Any]:
    from torch_cluster import knn

    (x, batch_x), (y, batch_y) = _flat(points), _flat(queries)
    indices: list[list[list[int]]] = [[[] for _ in cloud] for cloud in queries]
    for row, index in knn(x, y, k, batch_x, batch_y).t().tolist():
        cloud, query = divmod(row, queries.shape[1])
        indices[cloud][query].append(index - cloud * points.shape[1])
    return indices, None


def _open3d_cloud(points: Any) -> Any:
    import open3d

    return open3d.geometry.PointCloud(open3d.utility.Vector3dVector(points.tolist()))


def _open3d_knn(points: Any, queries: Any, k: int) -> tuple[Any, Any]:
    import open3d

    indices, squares = [], []
    for cloud, asked in zip(map(_open3d_cloud, points), queries.tolist()):
        tree = open3d.geometry.KDTreeFlann(cloud)
        found = [tree.search_knn_vector_3d(query, k) for query in asked]
        indices.append([list(answer[1]) for answer in found])
        squares.append([list(answer[2]) for answer in found])
    return indices, squares


def _pointnet2_fps(points: Any, count: int) -> Any:
    from pointnet2_ops.pointnet2_utils import furthest_point_sample

    return furthest_point_sample(points, count).tolist()


def _pytorch3d_fps(points: Any, count: int) -> Any:
    from pytorch3d import ops

    if not hasattr(ops, "sample_farthest_points"):
        raise Skipped("PyTorch3D samples farthest points from 0.6 on")
    sampled, indices = ops.sample_farthest_points(points, K=count)
    agree = all(a.equal(cloud[chosen]) for a, cloud, chosen in zip(sampled, points, indices))
    expect(agree, "the sampled points are not those that the indices name")
    return indices.tolist()


def _cluster_fps(points: Any, count: int) -> Any:
    from torch_cluster import fps

    size = points.shape[1]
    flat = fps(*_flat(points), ratio=count / size, random_start=False).tolist()
    return [[i % size for i in flat if i // size == cloud] for cloud in range(len(points))]


def _open3d_fps(points: Any, count: int) -> Any:
    samples = []
    for cloud in points:
        whole, rows = _open3d_cloud(cloud), cloud.tolist()
        if not hasattr(whole, "farthest_point_down_sample"):
            raise Skipped("Open3D samples farthest points from 0.16 on")
        sampled = [point.tolist() for point in whole.farthest_point_down_sample(count).points]
        expect(all(point in rows for point in sampled), "a sample is no point of the cloud")
        samples.append(reference.in_sampling_order(rows, [rows.index(p) for p in sampled]))
    return samples


KNN = (
    Knn("knn_cuda", _knn_cuda),
    Knn("pointnet2_ops", _three_nn, k=3),
    Knn("pytorch3d", _pytorch3d_knn),
    Knn("torch_cluster", _cluster_knn),
    Knn("open3d", _open3d_knn, devices=(CPU,)),
)
FPS = (
    Fps("pointnet2_ops", _pointnet2_fps),
    Fps("pytorch3d", _pytorch3d_fps),
    Fps("torch_cluster", _cluster_fps),
    Fps("open3d", _open3d_fps, devices=(CPU,), ordered=False),
)
SAMPLES = 128


def check_knn(way: Knn, device: str) -> None:
    import torch

    clouds = reference.batch(reference.POINTS)
    # Half of the queries are points of the cloud, each its own nearest neighbour.
    queries = [cloud[::128] + reference.torus(8, seed=1) for cloud in clouds]
    tensors = [torch.tensor(values, device=device) for values in (clouds, queries)]
    indices, squares = way.call(tensors[0], tensors[1], way.k)
    for answer in filter(None, (indices, squares)):
        shape = [len(rows) for rows in answer]
        expect(shape == [len(rows) for rows in queries], "the answer has the wrong shape")
    for b, cloud in enumerate(clouds):
        for m, query in enumerate(queries[b]):
            found = None if squares is None else squares[b][m]
            what = f"cloud {b}, query {m}"
            reference.verify_neighbours(what, cloud, query, way.k, indices[b][m], found)


def check_fps(way: Fps, device: str) -> Outcome:
    import torch

    clouds = reference.batch(reference.POINTS)[: None if way.ordered else 1]
    indices = way.call(torch.tensor(clouds, device=device), SAMPLES)
    expect(len(indices) == len(clouds), "the answer has the wrong shape")
    for b, cloud in enumerate(clouds):
        reference.verify_sample(f"cloud {b}", cloud, SAMPLES, indices[b])
    return Outcome(data={"points": clouds[0], "sampled": indices[0]})
