"""Real text and real photographs, from packages that are installed anyway."""

import functools
import re
from pydoc_data.topics import topics

from torch import Tensor

# scikit-image ships these. Its documentation credits each one.
PHOTOGRAPHS = ("chelsea", "coffee", "astronaut", "rocket")
OTHER_PHOTOGRAPHS = (
    "hubble_deep_field",
    "camera",
    "brick",
    "grass",
    "coins",
    "retina",
    "colorwheel",
)
_MEAN, _DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)  # of ImageNet


@functools.cache
def prose() -> str:
    """The long paragraphs of Python's language reference."""
    chapters = ("execmodel", "objects", "exceptions", "naming", "import", "types", "specialnames")
    paragraphs = (p for chapter in chapters for p in topics[chapter].split("\n\n"))
    return " ".join(re.sub(r"\s+", " ", p) for p in paragraphs if len(p) > 200 and p[0] != " ")


def token_ids(model_name: str, rows: int, length: int, skip: int = 0) -> Tensor:
    """Passages of the prose, one after another, from passage `skip` on."""
    from transformers import AutoTokenizer

    starts = (6 * length * row for row in range(skip, skip + rows))
    passages = [prose()[start : start + 12 * length] for start in starts]
    tokenizer = AutoTokenizer.from_pretrained(model_name)
    return tokenizer(passages, truncation=True, max_length=length, return_tensors="pt").input_ids


def photograph(name: str, crop: float = 1.0) -> Tensor:
    """As an ImageNet classifier takes it. `crop` is the share of the shorter side to keep."""
    from skimage import color, data
    from torchvision.transforms import functional

    pixels = getattr(data, name)()
    image = functional.to_tensor(color.gray2rgb(pixels) if pixels.ndim == 2 else pixels[..., :3])
    square = functional.center_crop(image, int(crop * min(image.shape[1:])))
    return functional.normalize(functional.resize(square, [224, 224]), _MEAN, _DEVIATION)[None]


def calibration_photographs() -> list[tuple[Tensor]]:
    """None of `PHOTOGRAPHS` is among them."""
    from skimage import data
    from torchvision.transforms import functional

    motorcycle = functional.resize(functional.to_tensor(data.stereo_motorcycle()[0]), [224, 224])
    crops = [photograph(name, crop) for name in OTHER_PHOTOGRAPHS for crop in (1.0, 0.5)]
    return [(x,) for x in (*crops, functional.normalize(motorcycle, _MEAN, _DEVIATION)[None])]
