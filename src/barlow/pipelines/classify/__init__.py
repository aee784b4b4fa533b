from barlow.pipelines.classify.pipeline import create_pipeline

__all__ = ["create_pipeline"]
