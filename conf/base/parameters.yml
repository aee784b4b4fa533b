# The default recipe. Override any key in conf/local/parameters.yml, or in a recipe of your own.

note: null  # shown in the terminal and the report
seed: 0
device: auto  # auto (CUDA, else MPS, else the CPU), cuda, mps or cpu

data:
  source: cifar10  # cifar10, digits, or the path of a folder, an archive or a parquet file
  image_size: 32  # from 32 to 224; each image is stretched to a square of this side
  preprocessing: 2  # 1 is barlow 0.1.0's, which takes the central square
  test_fraction: 0.2  # of the labelled images, when the source has no test split
  fraction: 1.0  # a stratified share of both splits, for short trials
  labels: []  # tables of labels; a later one overrides an earlier one
  file_column: null  # a table's column of images, where several could be
  label_column: null  # its column of classes, where its name does not show it
  group_column: null  # images with the same value here stay on one side of every split
  exclude: []  # patterns of files to leave out, such as "*_mask.png"
  skip_unreadable: false  # true leaves bad files out, and lists them

pretrain:
  epochs: auto  # auto is 10, or for a small data set enough for 600 steps, up to 200
  steps: null  # a number of steps, used where epochs is auto
  batch_size: 128  # the images behind one correlation matrix
  start_from: null  # scratch, a model's folder or timm/NAME, whose network replaces the one below
  start_weights: null  # for timm/NAME: a file, in place of the download
  start_revision: null  # for timm/NAME: the commit to download; by default the cached or newest
  train_stages: all  # or only this many of a start's last stages; a transformer's are its blocks

  network:
    backbone: convnet  # convnet, residual_convnet, resnet18, resnet50 or resnet50_dlib
    width: 64  # channels of the first stage
    projector_hidden: 512
    projector_dims: 256
    projector_bias: none  # the layer that has a bias: none, hidden or output
    pixel_mean: [127.5, 127.5, 127.5]
    pixel_std: [64, 64, 64]

  augment:
    style: simclr  # simclr or dlib
    views: 4  # of each image; the loss is the mean over their pairs
    scale: 0.5  # a view's side, as a share of the image's
    crop: [0.15, 0.75]  # share of the area (simclr) or of the side (dlib)
    strength: 0.5  # of the colour changes
    # Probabilities. The views take the values of a pair in turn.
    mirror: 0.5
    colour: 0.8
    grey: 0.2
    blur: [0, 0]
    solarise: [0, 0]

  redundancy_weight: auto  # the paper's lambda; auto is redundancy_scale / projector_dims
  redundancy_scale: 8
  passes: shared  # the views share batch-norm statistics, or are separate

  optimiser: muon  # muon or adam
  learning_rate: 0.05
  projector_learning_rate: null  # for adam, if it differs
  weight_decay: 0  # for adam; spares biases and batch norms
  schedule: linear  # after the warm-up: linear (to zero), constant or plateau
  warmup_epochs: 0.3
  warmup_share: null  # a share of the steps, in place of that
  plateau_steps: 10000  # plateau: steps without progress that cut the rate tenfold
  min_learning_rate: 1.0e-5  # plateau: stop below this rate
  rollback_steps: 500  # diverged training returns to a multiple of this many steps
  keep_epochs: null  # also keep the encoder after every so many epochs

  precision: auto  # auto, float32, bfloat16 or float16
  compile: auto  # torch.compile: auto (for long runs on CUDA), on or off
  devices: 1  # on each machine: a number, or all
  machines: 1
  correlation: global  # global splits batch_size over the devices; per_device gives each a batch
  synchronise_norms: false  # true shares batch norm between GPUs, with a wait at every layer

  monitor:
    log_steps: 20
    picture_steps: 100
    probe: views  # the online probe learns from: views, third_view or off
    probe_learning_rate: 0.003
    validate_epochs: false  # show the loss and the probe on the test images after each epoch

readout:  # changing it does not train again
  scale: [0.75, 0.875, 1.0]  # the input's side, as a share of the image's; several are averaged
  grids: [2, 2, 2, 2]  # for each of the last stages: average over g x g cells; 0 skips it
  statistics: 0  # this many of the stages read, from the last, add maximum, deviation and token
  # Cross-validation on the training labels decides each of these three, where it is auto.
  mirror: auto  # true averages with the mirrored image's features
  colour: auto  # true adds a histogram of the colours
  encoders: auto  # with pretrain.start_from: adapted, start or both
  precision: auto  # or float32, for features that agree between machines

svm:
  folds: 3
  label_fraction: 1.0  # a stratified share of the training labels
  c_range: auto  # [low, high]; auto is 0.001 to 1000, extended while its edge is best
  max_trials: 25
  class_weight: balanced  # every class counts equally, in the fit and the search; or null
  self_training: auto  # learn from unlabelled images too, where the folds allow it; or off

runtime:  # these cannot change a result
  progress: true
  checkpoint_seconds: 60
  cuda_graph: false  # true replays each step as one CUDA graph, on a single GPU
  address: null  # the first machine's host:port, when pretrain.machines is above 1
