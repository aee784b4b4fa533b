# Every path holds the recipe's name, so that no recipe overwrites another's outputs.
# `dvc` gives an output's options in dvc.yaml. DVC leaves one that persists for its stage to reuse.
# Tables are opened as bytes, so that they are UTF-8 and have no blank rows on Windows.

source:
  type: barlow.datasets.SourceDataset
  source: ${globals:source}
  metadata: {kedro-viz: {layer: source}}

# Which images are test images. Git keeps it, so that a clone has the same ones.
split:
  type: barlow.datasets.StoredDataset
  holds: barlow.images.splits.SplitRecord
  filepath: data/00_settings/${globals:recipe}.split.json
  metadata: {kedro-viz: {layer: images}, dvc: {persist: true, cache: false}}

train_pixels:
  type: barlow.datasets.StoredDataset
  holds: barlow.images.imageset.Pixels
  filepath: data/02_intermediate/${globals:recipe}/train
  metadata: {kedro-viz: {layer: images}}

test_pixels:
  type: barlow.datasets.StoredDataset
  holds: barlow.images.imageset.Pixels
  filepath: data/02_intermediate/${globals:recipe}/test
  metadata: {kedro-viz: {layer: images}}

labels:
  type: barlow.datasets.StoredDataset
  holds: barlow.images.imageset.Labels
  filepath: data/02_intermediate/${globals:recipe}/labels.safetensors
  metadata: {kedro-viz: {layer: images}}

# Those three together, for notebooks.
images:
  type: barlow.datasets.StoredDataset
  holds: barlow.images.imageset.Images
  filepath: data/02_intermediate/${globals:recipe}
  metadata: {kedro-viz: {layer: images}}

encoder:
  type: barlow.datasets.StoredDataset
  holds: barlow.encoder.encoder.Encoder
  filepath: data/03_primary/${globals:recipe}/encoder.safetensors
  metadata: {kedro-viz: {layer: encoder}, dvc: {persist: true}}

untrained_encoder:
  type: barlow.datasets.StoredDataset
  holds: barlow.encoder.encoder.Encoder
  filepath: data/03_primary/${globals:recipe}/untrained_encoder.safetensors
  metadata: {kedro-viz: {layer: encoder}}

training_history:
  type: barlow.datasets.StoredDataset
  holds: barlow.pretrain.monitoring.history.History
  filepath: data/07_model_output/${globals:recipe}/training_history.safetensors
  metadata: {kedro-viz: {layer: encoder}, dvc: {persist: true}}

train_embeddings:
  type: barlow.datasets.StoredDataset
  holds: barlow.encoder.embedding.Embeddings
  filepath: data/03_primary/${globals:recipe}/train_embeddings.safetensors
  metadata: {kedro-viz: {layer: features}, dvc: {persist: true}}

test_embeddings:
  type: barlow.datasets.StoredDataset
  holds: barlow.encoder.embedding.Embeddings
  filepath: data/03_primary/${globals:recipe}/test_embeddings.safetensors
  metadata: {kedro-viz: {layer: features}, dvc: {persist: true}}

train_features:
  type: barlow.datasets.StoredDataset
  holds: barlow.features.Features
  filepath: data/04_feature/${globals:recipe}/train.safetensors
  metadata: {kedro-viz: {layer: features}}

test_features:
  type: barlow.datasets.StoredDataset
  holds: barlow.features.Features
  filepath: data/04_feature/${globals:recipe}/test.safetensors
  metadata: {kedro-viz: {layer: features}}

normaliser:
  type: barlow.datasets.StoredDataset
  holds: barlow.svm.normaliser.Normaliser
  filepath: data/05_model_input/${globals:recipe}/normaliser.safetensors
  metadata: {kedro-viz: {layer: classifier}}

search:
  type: barlow.datasets.StoredDataset
  holds: barlow.classify.fitting.SearchResult
  filepath: data/07_model_output/${globals:recipe}/search.safetensors
  metadata: {kedro-viz: {layer: classifier}}

classifier:
  type: barlow.datasets.StoredDataset
  holds: barlow.classify.classifier.Classifier
  filepath: data/07_model_output/${globals:recipe}/classifier.safetensors
  metadata: {kedro-viz: {layer: classifier}}

model:
  type: barlow.datasets.ModelDataset
  filepath: data/06_models/${globals:recipe}
  reports_path: data/08_reporting/${globals:recipe}
  metadata: {kedro-viz: {layer: classifier}, dvc: {persist: true}}

untrained_train_embeddings:
  type: barlow.datasets.StoredDataset
  holds: barlow.encoder.embedding.Embeddings
  filepath: data/03_primary/${globals:recipe}/untrained_train_embeddings.safetensors
  metadata: {kedro-viz: {layer: evaluation}, dvc: {persist: true}}

untrained_test_embeddings:
  type: barlow.datasets.StoredDataset
  holds: barlow.encoder.embedding.Embeddings
  filepath: data/03_primary/${globals:recipe}/untrained_test_embeddings.safetensors
  metadata: {kedro-viz: {layer: evaluation}, dvc: {persist: true}}

untrained_answers:
  type: barlow.datasets.StoredDataset
  holds: barlow.evaluate.scores.Answers
  filepath: data/07_model_output/${globals:recipe}/untrained_answers.safetensors
  metadata: {kedro-viz: {layer: evaluation}}

start_answers:
  type: barlow.datasets.StoredDataset
  holds: barlow.evaluate.scores.Answers
  filepath: data/07_model_output/${globals:recipe}/start_answers.safetensors
  metadata: {kedro-viz: {layer: evaluation}}

answers:
  type: barlow.datasets.StoredDataset
  holds: barlow.evaluate.scores.Answers
  filepath: data/07_model_output/${globals:recipe}/answers.safetensors
  metadata: {kedro-viz: {layer: evaluation}}

metrics:
  type: json.JSONDataset
  filepath: data/08_reporting/${globals:recipe}/metrics.json
  metadata: {kedro-viz: {layer: evaluation}}

report:
  type: text.TextDataset
  filepath: data/08_reporting/${globals:recipe}/report.html
  fs_args: {open_args_load: {encoding: utf-8}, open_args_save: {encoding: utf-8}}
  metadata: {kedro-viz: {layer: reporting}}

settings_used:
  type: json.JSONDataset
  filepath: data/08_reporting/${globals:recipe}/settings.json
  metadata: {kedro-viz: {layer: reporting}}

training_log:
  type: pandas.CSVDataset
  filepath: data/08_reporting/${globals:recipe}/training.csv
  fs_args: {open_args_save: {mode: wb}}
  metadata: {kedro-viz: {layer: reporting}}

search_trials:
  type: pandas.CSVDataset
  filepath: data/08_reporting/${globals:recipe}/search.csv
  fs_args: {open_args_save: {mode: wb}}
  metadata: {kedro-viz: {layer: reporting}}

test_predictions:
  type: pandas.CSVDataset
  filepath: data/08_reporting/${globals:recipe}/predictions.csv
  fs_args: {open_args_save: {mode: wb}}
  metadata: {kedro-viz: {layer: reporting}}

skipped_files:
  type: pandas.CSVDataset
  filepath: data/08_reporting/${globals:recipe}/skipped.csv
  fs_args: {open_args_save: {mode: wb}}
  metadata: {kedro-viz: {layer: reporting}}

training_plot:
  type: matplotlib.MatplotlibDataset
  filepath: data/08_reporting/${globals:recipe}/training.png
  metadata: {kedro-viz: {layer: reporting}}

correlation_plot:
  type: matplotlib.MatplotlibDataset
  filepath: data/08_reporting/${globals:recipe}/correlation.png
  metadata: {kedro-viz: {layer: reporting}}

views_plot:
  type: matplotlib.MatplotlibDataset
  filepath: data/08_reporting/${globals:recipe}/views.png
  metadata: {kedro-viz: {layer: reporting}}

search_plot:
  type: matplotlib.MatplotlibDataset
  filepath: data/08_reporting/${globals:recipe}/search.png
  metadata: {kedro-viz: {layer: reporting}}

confusion_plot:
  type: matplotlib.MatplotlibDataset
  filepath: data/08_reporting/${globals:recipe}/confusion.png
  metadata: {kedro-viz: {layer: reporting}}
