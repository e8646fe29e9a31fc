"""Shoal's networks for images, in PyTorch.

The ResNets are torchvision's. Importing that package would add to PyTorch's memory and start.
"""

# The type checker runs without PyTorch, and so cannot see nn.Module.
# mypy: allow-subclassing-any

from torch import Tensor, nn


def normed(inputs: int, outputs: int, kernel: int, stride: int = 1) -> nn.Module:
    convolution = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs))


class Residual(nn.Module):
    def __init__(self, inputs: int, width: int, stride: int, bottleneck: bool) -> None:
        super().__init__()
        self.outputs = 4 * width if bottleneck else width
        if bottleneck:
            layers = [normed(inputs, width, 1), nn.ReLU(True), normed(width, width, 3, stride)]
        else:
            layers = [normed(inputs, width, 3, stride)]
        last = normed(width, self.outputs, 1 if bottleneck else 3)
        self.branch = nn.Sequential(*layers, nn.ReLU(True), last)
        same = inputs == self.outputs
        self.shortcut = nn.Identity() if same else normed(inputs, self.outputs, 1, stride)

    def forward(self, values: Tensor) -> Tensor:
        joined: Tensor = self.branch(values).add_(self.shortcut(values)).relu_()
        return joined


def make_resnet(blocks: list[int], bottleneck: bool) -> nn.Module:
    layers, channels = [normed(3, 64, 7, 2), nn.ReLU(True), nn.MaxPool2d(3, 2, 1)], 64
    for stage, count in enumerate(blocks):
        for index in range(count):
            block = Residual(channels, 64 << stage, 2 if stage and not index else 1, bottleneck)
            layers.append(block)
            channels = block.outputs
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(channels, 1000))


def make_image_network(name: str) -> nn.Module:
    if name == "mlp":
        hidden = [nn.Linear(784, 512), nn.ReLU(True), nn.Linear(512, 256), nn.ReLU(True)]
        return nn.Sequential(nn.Flatten(), *hidden, nn.Linear(256, 10))
    if name == "lenet":
        first = [nn.Conv2d(1, 20, 5), nn.ReLU(True), nn.MaxPool2d(2)]
        second = [nn.Conv2d(20, 50, 5), nn.ReLU(True), nn.MaxPool2d(2)]
        dense = [nn.Flatten(), nn.Linear(800, 500), nn.ReLU(True), nn.Linear(500, 10)]
        return nn.Sequential(*first, *second, *dense)
    blocks = {"resnet18": [2, 2, 2, 2], "resnet50": [3, 4, 6, 3]}[name]
    return make_resnet(blocks, bottleneck=name == "resnet50")
