from barlow import pipelines
from barlow.project.code_digest import sources_used_by


def test_digests_follow_imports_inside_functions_and_no_further():
    plots = sources_used_by("barlow.pipelines.training_plots")
    assert "barlow.reporting.training_figures" in plots
    assert not any("svm" in name for name in plots)
    assert "barlow.svm.solver" in sources_used_by("barlow.pipelines.classify")
    assert "report.html.jinja" in sources_used_by("barlow.pipelines.report")


def test_relative_imports_are_followed(tmp_path, monkeypatch):
    (package := tmp_path / "barlow/pipelines/mine").mkdir(parents=True)
    (package / "__init__.py").write_text("from .pipeline import create_pipeline")
    (package / "pipeline.py").write_text("from . import nodes")
    (package / "nodes.py").write_text("from ...core.spread import feature_spread")
    monkeypatch.setattr(pipelines, "__path__", [*pipelines.__path__, str(package.parent)])
    found = sources_used_by("barlow.pipelines.mine")
    assert {"barlow.pipelines.mine.nodes", "barlow.core.spread"} <= found.keys()
