# A deep network for a GPU. docs/machines.md says how to measure it and compare alternatives.
pretrain:
  epochs: 100
  batch_size: 256
  network: {backbone: residual_convnet, width: 128, projector_hidden: 2048, projector_dims: 1024}
  learning_rate: 0.02
  warmup_share: 0.02
  rollback_steps: 2000
  monitor: {log_steps: 100, picture_steps: 1000}
readout: {grids: [2, 1]}
