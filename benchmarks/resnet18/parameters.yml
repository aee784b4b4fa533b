# The peer's network and number of views, so that a step can be timed beside the peer's.
pretrain:
  epochs: 200
  batch_size: 512
  network: {backbone: resnet18, width: 64, projector_hidden: 2048, projector_dims: 1024}
  augment: {views: 2, scale: 1, crop: [0.15, 1.0], solarise: [0, 0.2]}
  learning_rate: 0.03
  warmup_epochs: 2
  rollback_steps: 2000
  monitor: {log_steps: 100, picture_steps: 1000}
readout: {scale: 1, grids: [2, 1]}
