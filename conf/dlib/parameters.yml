# dlib's self-supervised learning example. docs/method.md lists the differences.
pretrain:
  epochs: 2000  # a cap: the plateau rule ends the run
  batch_size: 64
  network:
    backbone: resnet50_dlib
    width: 64
    projector_hidden: 512
    projector_dims: 128
    projector_bias: output
    pixel_mean: [122.782, 117.001, 104.298]
    pixel_std: [256, 256, 256]
  augment:
    style: dlib
    views: 2
    scale: 1
    crop: [0.4666667, 0.875]
    strength: 0.5
    mirror: 0.5
    colour: 0.8
    grey: 0.2
    blur: [1, 0.1]
    solarise: [0, 0.2]
  redundancy_weight: auto
  redundancy_scale: 1
  passes: shared
  optimiser: adam
  learning_rate: 1.0e-3
  weight_decay: 1.0e-6
  schedule: plateau
  warmup_epochs: 0
  plateau_steps: 10000
  min_learning_rate: 1.0e-5
  rollback_steps: 5000
  precision: float32
  devices: 1
  correlation: per_device
  monitor: {picture_steps: 100}
readout: {scale: 1, grids: [1], mirror: false, colour: false, precision: float32}
svm: {folds: 3, c_range: [1.0e-3, 1000], max_trials: 50, class_weight: null, self_training: off}
