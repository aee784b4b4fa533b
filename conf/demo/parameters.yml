# The whole pipeline in under a minute, offline, on scikit-learn's handwritten digits.
data:
  source: digits
pretrain:
  epochs: 12
  network: {width: 16, projector_hidden: 128, projector_dims: 64}
  # A mirrored digit is no longer that digit.
  augment: {views: 2, crop: [0.5, 1.0], mirror: 0}
  monitor: {log_steps: 4, picture_steps: 10}
readout:
  scale: 0.5
  grids: [2, 2, 1]
  mirror: false
