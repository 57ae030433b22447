"""Gathering, interpolation, and the modules built on them."""

import unittest

import numpy as np
import pointnet2_ops
import torch
from pointnet2_ops import _ext
from pointnet2_ops import pointnet2_modules as modules
from pointnet2_ops import pointnet2_utils as utils
from support import OnDevice, furthest, in_ball, nearest, needs_gpu, scattered

XYZ, FEATURES = scattered(2, 30, 3), scattered(2, 4, 30, seed=1)


def indices(*shape):
    return np.random.RandomState(0).randint(0, 30, shape).astype(np.int32)


def picked(features, idx):
    return np.stack([channels[:, own] for channels, own in zip(features, idx)])


def grouped(centres, radius, count):
    idx = [[in_ball(xyz, one, radius, count) for one in own] for xyz, own in zip(XYZ, centres)]
    offsets = picked(XYZ.transpose(0, 2, 1), idx) - centres.transpose(0, 2, 1)[..., None]
    return np.concatenate([offsets, picked(FEATURES, idx)], axis=1)


class Layers(OnDevice):
    def test_gather_and_group(self):
        strided = self.tensor(FEATURES).transpose(1, 2).contiguous().transpose(1, 2)
        for operation, idx in (
            (utils.gather_operation, indices(2, 50)),
            (utils.gather_operation, indices(2, 0)),
            (utils.grouping_operation, indices(2, 7, 5)),
            (utils.grouping_operation, indices(2, 0, 5)),
        ):
            for dtype in torch.int32, torch.int64:
                result = operation(strided, self.tensor(idx, dtype))
                self.assert_equal(result, picked(FEATURES, idx))
                self.assert_dense(result, torch.float32)

    def test_interpolate(self):
        idx, weight = indices(2, 9, 3), scattered(2, 9, 3, seed=2)
        result = utils.three_interpolate(*map(self.tensor, (FEATURES, idx, weight)))
        self.assert_close(result, (picked(FEATURES, idx) * weight[:, None]).sum(3))
        self.assert_dense(result, torch.float32)

    def test_gradients_of_features_with_repeated_indices(self):
        features = self.tensor(FEATURES[:, :2], torch.float64).requires_grad_()
        weight = self.tensor(scattered(2, 20, 3), torch.float64)
        for operation, *others in (
            (utils.gather_operation, self.tensor(indices(2, 40))),
            (utils.grouping_operation, self.tensor(indices(2, 8, 5))),
            (utils.three_interpolate, self.tensor(indices(2, 20, 3)), weight),
        ):
            torch.autograd.gradcheck(operation, (features, *others), nondet_tol=1e-12)

    def test_weights_get_a_gradient_of_zeros(self):
        weight = self.tensor(scattered(2, 9, 3)).requires_grad_()
        idx = self.tensor(indices(2, 9, 3))
        utils.three_interpolate(self.tensor(FEATURES), idx, weight).sum().backward()
        self.assert_equal(weight.grad, np.zeros((2, 9, 3)))

    def test_half_features_with_single_weights_as_under_autocast(self):
        features = self.tensor(FEATURES, torch.float16).requires_grad_()
        idx, weight = self.tensor(indices(2, 9, 3)), self.tensor(scattered(2, 9, 3))
        result = utils.three_interpolate(features, idx, weight)
        self.assert_close(result, _ext.three_interpolate(features.float(), idx, weight).tolist())
        result.sum().backward()
        self.assertEqual(features.grad.dtype, torch.float16)

    def test_query_and_group(self):
        centres = scattered(2, 6, 3, seed=2)
        expected = grouped(centres, 0.7, 5)
        xyz, centres, features = map(self.tensor, (XYZ, centres, FEATURES))
        self.assert_equal(utils.QueryAndGroup(0.7, 5)(xyz, centres, features), expected)
        self.assert_equal(utils.QueryAndGroup(0.7, 5)(xyz, centres), expected[:, :3])
        without_xyz = utils.QueryAndGroup(0.7, 5, use_xyz=False)
        self.assert_equal(without_xyz(xyz, centres, features), expected[:, 3:])
        with self.assertRaisesRegex(AssertionError, "nothing to group"):
            without_xyz(xyz, centres)

    def test_offsets_pass_gradients_to_points_and_centres(self):
        xyz, centres = self.tensor(XYZ).requires_grad_(), self.tensor(XYZ[:, :6]).requires_grad_()
        utils.QueryAndGroup(9.0, 5)(xyz, centres).sum().backward()
        self.assert_equal(centres.grad, np.full((2, 6, 3), -5))
        self.assert_equal(xyz.grad, [[[6] * 3] * 5 + [[0] * 3] * 25] * 2)

    def test_group_all(self):
        expected = np.concatenate([XYZ.transpose(0, 2, 1), FEATURES], axis=1)[:, :, None]
        xyz, features = self.tensor(XYZ), self.tensor(FEATURES)
        self.assert_equal(utils.GroupAll()(xyz, None, features), expected)
        self.assert_equal(utils.GroupAll(False)(xyz, None, features), expected[:, 3:])
        self.assert_equal(utils.GroupAll(False)(xyz, None), expected[:, :3])

    def test_set_abstraction(self):
        scales = (0.4, 3), (0.9, 6)
        layer = modules.PointnetSAModuleMSG(5, *zip(*scales), [[4], [4]])
        new_xyz, features = layer(self.tensor(XYZ), self.tensor(FEATURES))
        centres = np.stack([cloud[furthest(cloud, 5)] for cloud in XYZ])
        self.assert_equal(new_xyz, centres)
        expected = [grouped(centres, *scale).max(3) for scale in scales]
        self.assert_equal(features, np.concatenate(expected, axis=1))

    def test_set_abstraction_of_the_whole_cloud(self):
        layer = modules.PointnetSAModule([4], use_xyz=False)
        new_xyz, features = layer(self.tensor(XYZ), self.tensor(FEATURES))
        self.assertIsNone(new_xyz)
        self.assert_equal(features, FEATURES.max(2, keepdims=True))

    def test_propagation(self):
        unknown, own = scattered(2, 11, 3, seed=2), scattered(2, 2, 11, seed=3)
        dist, idx = nearest(unknown, XYZ, 3)
        weight = (1 / dist) / (1 / dist).sum(2, keepdims=True)
        expected = np.concatenate([(picked(FEATURES, idx) * weight[:, None]).sum(3), own], axis=1)
        result = modules.PointnetFPModule([6])(*map(self.tensor, (unknown, XYZ, own, FEATURES)))
        self.assert_close(result, expected, 1e-5)

    def test_propagation_of_global_features(self):
        overall = FEATURES[:, :, :1]
        result = modules.PointnetFPModule([4])(self.tensor(XYZ), None, None, self.tensor(overall))
        self.assert_equal(result, overall.repeat(30, axis=2))

    def test_every_parameter_of_a_small_network_gets_a_gradient(self):
        torch.manual_seed(0)
        down = modules.PointnetSAModule([0, 8, 8], npoint=6, radius=0.8, nsample=4).to(self.device)
        up = modules.PointnetFPModule([8, 5]).to(self.device)
        xyz = self.tensor(XYZ)
        centres, features = down(xyz, None)
        result = up(xyz, centres, None, features)
        self.assertEqual(result.shape, (2, 5, 30))
        result.square().sum().backward()
        for parameter in [*down.parameters(), *up.parameters()]:
            self.assertGreater(parameter.grad.abs().sum().item(), 0)


class OnCpu(Layers, unittest.TestCase):
    def test_an_index_out_of_range_raises(self):
        for index in -1, 30:
            with self.assertRaisesRegex(RuntimeError, "out of bounds"):
                utils.gather_operation(self.tensor(FEATURES), torch.full((2, 1), index).int())


@needs_gpu
class OnGpu(Layers, unittest.TestCase):
    device = "cuda"


class Interface(unittest.TestCase):
    def shapes(self, module):
        return {key: tuple(value.shape) for key, value in module.state_dict().items()}

    def test_version(self):
        self.assertEqual(pointnet2_ops.__version__, "3.0.0+envbuild")

    def test_state_dict_with_batch_norm(self):
        layer = modules.PointnetSAModuleMSG(4, [0.1, 0.2], [2, 2], [[1, 8, 9], [1, 6]])
        expected = {}
        for scale, position, width_in, width in (0, 0, 4, 8), (0, 3, 8, 9), (1, 0, 4, 6):
            expected[f"mlps.{scale}.{position}.weight"] = (width, width_in, 1, 1)
            expected[f"mlps.{scale}.{position + 1}.num_batches_tracked"] = ()
            for name in "weight", "bias", "running_mean", "running_var":
                expected[f"mlps.{scale}.{position + 1}.{name}"] = (width,)
        self.assertEqual(self.shapes(layer), expected)

    def test_state_dict_without_batch_norm(self):
        self.assertEqual(
            self.shapes(modules.PointnetFPModule([2, 3, 4], bn=False)),
            {
                "mlp.0.weight": (3, 2, 1, 1),
                "mlp.0.bias": (3,),
                "mlp.2.weight": (4, 3, 1, 1),
                "mlp.2.bias": (4,),
            },
        )

    def test_a_list_of_widths_used_twice_grows_twice(self):
        widths = [1, 8]
        modules.PointnetSAModule(widths)
        self.assertEqual(self.shapes(modules.PointnetSAModule(widths))["mlps.0.0.weight"][1], 7)

    def test_mistakes_are_named(self):
        features, idx = torch.zeros(2, 4, 9), torch.zeros(2, 5, 3, dtype=torch.int32)
        for text, function, *arguments in (
            ("idx is torch.float32", utils.grouping_operation, features, idx.float()),
            ("features is torch.int64", utils.grouping_operation, features.long(), idx),
            (r"must be \(B, M\)", utils.gather_operation, features, idx),
            ("B is 1 in idx, but 2 in features", utils.grouping_operation, features, idx[:1]),
            ("M is 1 in weight", utils.three_interpolate, features, idx, torch.ones(2, 1, 3)),
        ):
            with self.subTest(text), self.assertRaisesRegex(RuntimeError, text):
                function(*arguments)
