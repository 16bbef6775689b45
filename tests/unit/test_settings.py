import pytest

from kscm_cli.options import Call
from kscm_dask.api.request import Request
from kscm_dask.api.settings_file import read_settings
from kscm_dask.config import make_settings
from kscm_dask.errors import SettingsError

CLEAN = 'preset = "paper"\nC = 10\nem_steps = 2\ncues = ["sift", "lbp"]\n'


def from_file(tmp_path, content, **options):
    path = tmp_path / "kscm.toml"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return Call(options, read_settings(str(path)), json=False).options


def settings_from(options):
    return Request(options).settings()


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        "# mine\n\n[KSCM]\n" + CLEAN,
        'Preset = " Paper"\nc = "10"\nem-steps = 2.0\nCUES = "SIFT, lbp"\n',
    ],
)
def test_a_file_reads_the_same_however_it_is_typed(tmp_path, text):
    settings = settings_from(from_file(tmp_path, text))
    assert (settings.divergence, settings.C, settings.em_steps, settings.cues) == (
        "bound",
        10,
        2,
        ("sift", "lbp"),
    )


def test_options_override_the_file_whose_paths_are_relative_to_it(tmp_path):
    values = from_file(tmp_path, CLEAN + 'work = "kept"', C=3.0)
    assert (values["C"], values["work"]) == (3, str(tmp_path / "kept"))


@pytest.mark.parametrize(
    "content, message",
    [
        ("symetry = 'full'", "kscm.toml: unknown setting 'symetry'; did you mean symmetry"),
        ("C = 1\nc = 2", "C is set twice"),
        ("preset = paper", "kscm.toml: .*line 1"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
        ("workers = 'all'", "workers takes"),
        ("kscm = 3", "unknown setting"),
        ("gamma = -1", "gamma.*> 0"),
        ("gamma = nan", "gamma"),
        ("symmetry = 'ful'", "did you mean full"),
        ("cues = ['color']", "did you mean colour"),
        ("[weights]\nlpb = 2", "did you mean lbp"),
        ("preset = 'paper'\n[weights]\nsift = 2", "local divergence"),
        ("backbone = 'x'\ncues = ['lbp']", "none of the backbone's"),
    ],
)
def test_a_wrong_setting_is_named(tmp_path, content, message):
    with pytest.raises(SettingsError, match=message):
        settings_from(from_file(tmp_path, content))


def test_lists_and_weights_on_the_command_line():
    settings = settings_from({"bands": "4,3,2", "weights": "lbp=2, layout=0", "block_sizes": "16 32"})
    assert (settings.bands, settings.weights, settings.block_sizes) == (
        (4, 3, 2),
        {"lbp": 2, "layout": 0},
        (16, 32),
    )


def test_none_keeps_the_value_of_the_preset():
    assert make_settings({"preset": "paper", "temper": None, "states": 3}).temper == 1
