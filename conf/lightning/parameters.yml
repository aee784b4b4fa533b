# The PyTorch Lightning tutorial's Barlow Twins. docs/method.md lists the differences.
pretrain:
  epochs: 200
  batch_size: 32
  network:
    backbone: resnet18
    width: 64
    projector_hidden: 512
    projector_dims: 128
    projector_bias: hidden
    pixel_mean: [125.3, 123.0, 113.9]
    pixel_std: [63.0, 62.1, 66.7]
  augment:
    style: simclr
    views: 2
    scale: 1
    crop: [0.08, 1.0]
    strength: 0.5
    mirror: 0.5
    colour: 0.8
    grey: 0.2
    blur: [0, 0]  # [0.5, 0.5] turns on the tutorial's optional blur
    solarise: [0, 0]
  redundancy_weight: 0.005
  passes: separate
  optimiser: adam
  learning_rate: 1.0e-4
  weight_decay: 0
  schedule: constant
  warmup_epochs: 10
  keep_epochs: 100
  precision: auto
  devices: all
  correlation: per_device
  monitor: {probe: third_view, probe_learning_rate: 1.0e-4, validate_epochs: true}
readout: {scale: 1, grids: [1], mirror: false, colour: false}
svm: {class_weight: null, self_training: off}
