from barlow.project.config_loader import RecipeConfigLoader
from barlow.project.recipes import write_recipe
from barlow.project.workspace import Workspace
from tests.support import Project


def test_tables_add_up_and_one_that_has_gone_makes_way(tmp_path):
    workspace = Workspace(Project(tmp_path / "project").root, "mine")
    usual = {"data.source": "./data/01_raw/photos", "pretrain.start_from": "scratch"}

    def tables_after(*tables, **options):
        for table in tables:
            (workspace.root / table).write_text("file,label\ncat/0.png,cat\n")
        write_recipe(workspace, None, usual | options, tables)
        return RecipeConfigLoader(workspace.root / "conf", "mine").settings().data.labels

    tables_after("./a.csv")
    assert tables_after("./b.csv") == tables_after() == ("./a.csv", "./b.csv")
    (workspace.root / "a.csv").unlink()
    assert tables_after("./c.csv") == ("./b.csv", "./c.csv")
    assert tables_after(**{"data.labels": []}) == ()
