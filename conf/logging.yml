version: 1
disable_existing_loggers: false
formatters:
  plain: {format: "%(asctime)s %(levelname)-7s %(message)s", datefmt: "%H:%M:%S"}
handlers:
  console: {class: logging.StreamHandler, formatter: plain, stream: "ext://sys.stdout"}
loggers:
  barlow: {level: INFO}
  kedro: {level: WARNING}
  # Its advice on resuming does not apply: the same command continues a run.
  kedro.runner: {level: ERROR}
  # It warns of lazily imported annotations; barlow validates the settings itself.
  kedro.validation: {level: ERROR}
  # It would print every error a second time.
  kedro.pipeline.node: {level: CRITICAL}
  # It warns at every DVC stage that it does not track partial runs.
  kedro_viz.integrations: {level: ERROR}
root:
  handlers: [console]
