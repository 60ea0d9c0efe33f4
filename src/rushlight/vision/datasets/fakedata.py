"""Noise in the form of a data set."""

from typing import Any

from rushlight._engine import api as rl
from rushlight.vision.datasets.vision import Transform, VisionDataset, applied
from rushlight.vision.transforms.functional import to_pil_image


class FakeData(VisionDataset):
    """Random pictures and labels, which depend only on their index plus `random_offset`."""

    def __init__(
        self,
        size: int = 1000,
        image_size: tuple[int, int, int] = (3, 224, 224),
        num_classes: int = 10,
        transform: Transform = None,
        target_transform: Transform = None,
        random_offset: int = 0,
    ) -> None:
        super().__init__(transform=transform, target_transform=target_transform)
        self.size, self.image_size = size, image_size
        self.num_classes, self.random_offset = num_classes, random_offset

    def __getitem__(self, index: int) -> tuple[Any, Any]:
        generator = rl.Generator().manual_seed(range(self.size)[index] + self.random_offset)
        picture = to_pil_image(rl.rand(self.image_size, generator=generator))
        label = int(rl.randint(self.num_classes, (), generator=generator))
        return applied(self.transform, picture), applied(self.target_transform, label)

    def __len__(self) -> int:
        return self.size
