"""Reading by computed positions: grids of points, and bags of embeddings."""

from ops.samples import given, real
from ops.table.layers import call, refuse, using

for mode, padding, aligned in [
    ("bilinear", "zeros", False),
    ("bilinear", "reflection", True),
    ("nearest", "reflection", False),
    ("bicubic", "border", True),
]:
    using(
        f"grid_sample {mode} {padding}",
        lambda F, x, grid, how=(mode, padding, aligned): F.grid_sample(x, grid, *how),
        real(2, 3, 4, 5),
        real(2, 3, 2, 2, low=-1.6, high=1.6),
        twice=False,
        other_types=False,
    )
using(
    "grid_sample of volumes",
    lambda F, x, theta: F.grid_sample(
        x, F.affine_grid(theta, (1, 2, 2, 1, 3), False), "bilinear", "border", False
    ),
    real(1, 2, 3, 1, 4),
    real(1, 3, 4, low=-0.7, high=0.7),
    twice=False,
    other_types=False,
)
call("affine_grid", real(2, 2, 3), size=(2, 1, 3, 4), align_corners=True)
refuse("affine_grid", real(2, 3, 3), size=(2, 1, 3, 4), align_corners=True)
refuse("grid_sample", real(2, 3, 4, 5), real(1, 3, 2, 2), align_corners=True)
refuse("grid_sample", real(1, 3, 4, 5), real(1, 3, 2, 2), mode="area", align_corners=True)

IDS, STARTS = given([1, 4, 4, 0, 2, 1], "int64"), given([0, 3, 3, 6], "int64")
for settings in [
    {"mode": "mean", "padding_idx": -1},
    {"mode": "max", "include_last_offset": True},
]:
    call("embedding_bag", IDS, real(5, 3), STARTS, twice=False, **settings)
using(
    "embedding_bag with a weight for each index",
    lambda F, ids, table, x: F.embedding_bag(
        ids.view(2, 3), table, mode="sum", per_sample_weights=x
    ),
    IDS,
    real(5, 3),
    real(2, 3),
    twice=False,
)
refuse("embedding_bag", IDS, real(5, 3))
refuse("embedding_bag", IDS, real(5, 3), given([1, 3], "int64"))
