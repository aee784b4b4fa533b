"""The peer for users' own images: a frozen timm network and cross-validated logistic regression.

`python -m benchmarks.frozen NAME FOLDER PRECISION` does it all, so that it can be timed whole.
"""

import sys
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import timm
import torch
from PIL import Image
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, StratifiedGroupKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

RESNET, DINO = "resnet18.a1_in1k", "vit_small_patch14_dinov2.lvd142m"
_SIDE, _BATCH = 224, 16


def _read(path: Path) -> np.ndarray:
    """The whole frame, which suits these sets better than timm's central crop."""
    image = Image.open(path).convert("RGB")
    return np.asarray(image.resize((_SIDE, _SIDE), Image.Resampling.BICUBIC))


@torch.no_grad()
def features(name: str, paths: list[Path], dtype: torch.dtype) -> np.ndarray:
    device = "cuda" if torch.cuda.is_available() else "cpu"
    options = {"img_size": _SIDE} if name == DINO else {}
    network = timm.create_model(name, pretrained=True, num_classes=0, **options).eval()
    network.to(device, memory_format=torch.channels_last)
    mean, std = (torch.tensor(network.pretrained_cfg[key]) for key in ("mean", "std"))
    found = []
    with ThreadPoolExecutor() as pool, torch.autocast(device, dtype, dtype != torch.float32):
        for start in range(0, len(paths), _BATCH):
            pixels = torch.tensor(np.stack(list(pool.map(_read, paths[start : start + _BATCH]))))
            images = ((pixels / 255 - mean) / std).permute(0, 3, 1, 2)
            found.append(network(images.to(device)).float().cpu())
    return torch.cat(found).numpy()


def predict(
    train: np.ndarray, labels: np.ndarray, groups: np.ndarray, test: np.ndarray
) -> np.ndarray:
    search = GridSearchCV(
        make_pipeline(StandardScaler(), LogisticRegression(class_weight="balanced", max_iter=300)),
        {"logisticregression__alpha": np.logspace(3, -1, 5)},
        scoring="balanced_accuracy",
        cv=StratifiedGroupKFold(3, shuffle=True, random_state=0),
    )
    with warnings.catch_warnings(action="ignore"):
        return search.fit(train, labels, groups=groups).predict(test)


if __name__ == "__main__":
    name, folder, precision = sys.argv[1:]
    files = sorted(Path(folder).glob("*/*/*"))
    values = features(name, files, getattr(torch, precision))
    classes = np.array([path.parent.name for path in files])
    tested = np.array([path.parts[-3] == "test" for path in files])
    answers = predict(values[~tested], classes[~tested], np.flatnonzero(~tested), values[tested])
    print(f"{(answers == classes[tested]).mean():.2%}")
