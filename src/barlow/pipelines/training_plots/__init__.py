from barlow.pipelines.training_plots.pipeline import create_pipeline

__all__ = ["create_pipeline"]
