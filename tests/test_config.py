import pytest
from omegaconf import OmegaConf

from barlow.config import Settings
from barlow.core.errors import BarlowError
from tests.pictures import ROOT, settings_with


@pytest.mark.parametrize(
    ("assignment", "expected"),
    [
        ("pretrain.epoch=3", "pretrain.epoch is not a setting. Did you mean epochs?"),
        ("sed=1", "sed is not a setting. Did you mean seed?"),
        ("pretrain.epochs=-1", "pretrain.epochs is -1"),
        ("pretrain.epochs=0", "pretrain.start_from"),
        ("pretrain.epochs=true", "pretrain.epochs is True"),
        ("pretrain.batch_size=1", "pretrain.batch_size is 1"),
        ("pretrain.learning_rate=fast", "pretrain.learning_rate is 'fast'"),
        ("pretrain.learning_rate=.nan", "pretrain.learning_rate is nan"),
        ("pretrain.augment.crop=[0.9,0.1]", "smaller value comes first"),
        ("data.image_size=500", "data.image_size is 500"),
        ("svm.label_fraction=10", "svm.label_fraction is 10"),
        ("svm=3", "svm is 3"),
        ("readout.grids=[0]", "readout.grids reads no stage"),
    ],
)
def test_a_bad_setting_is_named_in_one_line(assignment, expected):
    with pytest.raises(BarlowError) as error:
        settings_with(assignment)
    assert expected in str(error.value)
    assert len(str(error.value).splitlines()) == 2


def test_both_yaml_versions_spellings_mean_the_same():
    parsed = settings_with("pretrain.compile=off", "pretrain.learning_rate=1e-6")
    as_text = settings_with("pretrain.compile='off'", "pretrain.learning_rate='1e-6'")
    assert parsed == as_text
    assert (parsed.pretrain.compile, parsed.pretrain.learning_rate) == ("off", 1e-6)


@pytest.mark.parametrize("recipe", ["demo", "gpu", "lightning", "dlib"])
def test_shipped_recipes_are_valid_and_differ_from_the_default(recipe):
    assert settings_with(recipe=recipe, tiny=False) != settings_with(tiny=False)


def test_the_file_of_parameters_lists_every_setting_at_its_default():
    listed = OmegaConf.to_container(OmegaConf.load(ROOT / "conf/base/parameters.yml"))
    assert listed == Settings().model_dump(mode="json")
