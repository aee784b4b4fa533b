"""Every setting, with its type and default. `conf/base/parameters.yml` gives their meanings."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from barlow.core.validation import (
    Count,
    Integer,
    Natural,
    NonNegative,
    Positive,
    Probability,
    Range,
    Real,
    Section,
    Share,
    Switch,
    Texts,
    validated,
)

Auto = Literal["auto"]
SCRATCH, TIMM = "scratch", "timm/"
BackboneName = Literal["convnet", "residual_convnet", "resnet18", "resnet50", "resnet50_dlib"]
ImageSize = Annotated[Integer, Field(ge=32, le=224)]
Scale = Annotated[Real, Field(ge=0.125, le=8)]
Scales = Annotated[tuple[Scale, ...], Field(min_length=1, max_length=8)]


class DataSettings(Section):
    source: Annotated[str, Field(min_length=1)] = "cifar10"
    image_size: ImageSize = 32
    preprocessing: Literal[1, 2] = 2
    test_fraction: Annotated[Real, Field(gt=0, lt=1)] = 0.2
    fraction: Share = 1.0
    labels: Texts = ()
    file_column: str | None = None
    label_column: str | None = None
    group_column: str | None = None
    exclude: Texts = ()
    skip_unreadable: bool = False


class NetworkSettings(Section):
    backbone: BackboneName = "convnet"
    # oneDNN corrupts memory in strided 1x1 convolutions narrower than a vector register.
    width: Annotated[Integer, Field(ge=16, le=256)] = 64
    projector_hidden: Annotated[Integer, Field(ge=2, le=16384)] = 512
    projector_dims: Annotated[Integer, Field(ge=2, le=16384)] = 256
    projector_bias: Literal["none", "hidden", "output"] = "none"
    pixel_mean: tuple[Real, Real, Real] = (127.5, 127.5, 127.5)
    pixel_std: tuple[Positive, Positive, Positive] = (64.0, 64.0, 64.0)


class AugmentSettings(Section):
    style: Literal["simclr", "dlib"] = "simclr"
    views: Annotated[Integer, Field(ge=2, le=16)] = 4
    scale: Scale = 0.5
    crop: Range[Share] = (0.15, 0.75)
    mirror: Probability = 0.5
    colour: Probability = 0.8
    strength: Probability = 0.5
    grey: Probability = 0.2
    blur: tuple[Probability, Probability] = (0.0, 0.0)
    solarise: tuple[Probability, Probability] = (0.0, 0.0)


class MonitorSettings(Section):
    log_steps: Count = 20
    picture_steps: Count = 100
    probe: Switch[Literal["off", "views", "third_view"]] = "views"
    probe_learning_rate: Positive = 0.003
    validate_epochs: bool = False


def _scratch_as_none(value: object) -> object:
    return None if value == SCRATCH else value


class PretrainSettings(Section):
    epochs: Natural | Auto = "auto"
    steps: Count | None = None
    batch_size: Annotated[Integer, Field(ge=2)] = 128
    start_from: Annotated[str | None, BeforeValidator(_scratch_as_none)] = None
    start_weights: str | None = None
    start_revision: str | None = None
    train_stages: Count | Literal["all"] = "all"
    network: NetworkSettings = NetworkSettings()
    augment: AugmentSettings = AugmentSettings()
    redundancy_weight: Positive | Auto = "auto"
    redundancy_scale: Positive = 8.0
    passes: Literal["shared", "separate"] = "shared"
    optimiser: Literal["muon", "adam"] = "muon"
    learning_rate: Positive = 0.05
    projector_learning_rate: Positive | None = None
    weight_decay: NonNegative = 0.0
    schedule: Literal["linear", "constant", "plateau"] = "linear"
    warmup_epochs: NonNegative = 0.3
    warmup_share: Annotated[Real, Field(ge=0, lt=1)] | None = None
    plateau_steps: Annotated[Integer, Field(ge=10)] = 10000
    min_learning_rate: Positive = 1e-5
    rollback_steps: Count = 500
    keep_epochs: Count | None = None
    precision: Literal["auto", "float32", "bfloat16", "float16"] = "auto"
    compile: Switch[Literal["auto", "on", "off"]] = "auto"
    devices: Count | Literal["all"] = 1
    machines: Count = 1
    correlation: Literal["global", "per_device"] = "global"
    synchronise_norms: bool = False
    monitor: MonitorSettings = MonitorSettings()

    @model_validator(mode="after")
    def _check_together(self) -> Self:
        if self.epochs == 0 and self.start_from is None:
            raise ValueError(
                "pretrain.epochs is 0, which only evaluates an encoder. Set pretrain.start_from "
                "to a model's folder or to timm/NAME, or raise pretrain.epochs"
            )
        if self.start_weights and not (self.start_from or "").startswith(TIMM):
            raise ValueError("pretrain.start_weights needs pretrain.start_from to be timm/NAME")
        if self.train_stages != "all" and self.start_from is None:
            raise ValueError("pretrain.train_stages needs a pretrain.start_from. Set it to all")
        if self.schedule == "plateau" and self.min_learning_rate > self.learning_rate:
            raise ValueError("pretrain.min_learning_rate is above pretrain.learning_rate. Lower it")
        if self.optimiser == "muon" and self.weight_decay:
            raise ValueError(
                "pretrain.weight_decay is for adam, as muon fixes the weights' scale. Set it to 0"
            )
        return self


class Readout(Section):
    """How feature maps become one vector. A model's own has no `auto` left but the precision."""

    scale: Scale | Scales = (0.75, 0.875, 1.0)
    grids: Annotated[
        tuple[Annotated[Integer, Field(ge=0, le=4)], ...], Field(min_length=1, max_length=48)
    ] = (2, 2, 2, 2)
    statistics: Natural = 0
    mirror: bool | Auto = "auto"
    colour: bool | Auto = "auto"
    encoders: Literal["auto", "adapted", "start", "both"] = "auto"
    precision: Literal["auto", "float32"] = "auto"

    @property
    def scales(self) -> tuple[float, ...]:
        return self.scale if isinstance(self.scale, tuple) else (self.scale,)

    @model_validator(mode="after")
    def _check_some_stage_is_read(self) -> Self:
        if not any(self.grids):
            raise ValueError("readout.grids reads no stage. Make one of its values 1 or more")
        return self


class SvmSettings(Section):
    folds: Annotated[Integer, Field(ge=2, le=20)] = 3
    label_fraction: Share = 1.0
    c_range: Range[Annotated[Real, Field(ge=1e-6, le=1e6)]] | Auto = "auto"
    max_trials: Annotated[Integer, Field(ge=3)] = 25
    class_weight: Literal["balanced"] | None = "balanced"
    self_training: Switch[Literal["auto", "off"]] = "auto"


class RuntimeSettings(Section):
    """These cannot change a result, so neither DVC nor a checkpoint tracks them."""

    progress: bool = True
    checkpoint_seconds: Positive = 60.0
    cuda_graph: bool = False
    address: Annotated[str, Field(pattern=r"^.+:\d+$")] | None = None


class Settings(Section):
    note: str | None = None
    seed: Annotated[Integer, Field(ge=0, lt=2**32)] = 0
    device: Literal["auto", "cpu", "cuda", "mps"] = "auto"
    data: DataSettings = DataSettings()
    pretrain: PretrainSettings = PretrainSettings()
    readout: Readout = Readout()
    svm: SvmSettings = SvmSettings()
    runtime: RuntimeSettings = RuntimeSettings()


def merged(*layers: Mapping[str, Any]) -> dict[str, Any]:
    """Later layers win, key by key. A key may be dotted, as in `pretrain.epochs`."""
    result: dict[str, Any] = {}
    for layer in layers:
        for path, given in layer.items():
            key, _, rest = str(path).partition(".")
            value = {rest: given} if rest else given
            if isinstance(value, Mapping):
                earlier = result.get(key)
                value = merged(earlier if isinstance(earlier, dict) else {}, value)
            result[key] = value
    return result


def validate(*layers: Mapping[str, Any]) -> Settings:
    """The defaults with these layers over them, or an error with a line for each key at fault."""
    return validated(Settings, merged(*layers))
