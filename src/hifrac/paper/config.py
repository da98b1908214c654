"""The configuration of a run: config.yaml beside this file, with the user's changes, checked before any work starts.

`Config` is the whole file, and each other class is one section of it. Their fields are the keys of stored YAML files.
The columns that a configuration can name are listed here too.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import yaml
from pydantic import AfterValidator, Field, model_validator

from hifrac.settings import Settings, read_yaml, validated
from hifrac.validation.leaks import refuse_leaks

DEFAULT_CONFIG_FILE = Path(__file__).with_name("config.yaml")

# Columns keep the names that Durbala et al. (2020) gave them. The error of a column X is in e_X.
TARGET = "logMHI"
STELLAR_MASS = "logMsT"
COLOUR = "g-i"
PROXY = "surface_brightness_proxy"  # The paper adds this column; see `sample.surface_brightness_proxy`.
DISTANCE_COLUMNS = ("Dist", "RVel")  # The distance in Mpc, and the velocity in km/s.
MEASURED_WITH_ERRORS = (
    "imag",  # apparent i magnitude
    "b/a",  # axis ratio
    "iMAG",  # absolute i magnitude
    COLOUR,
    STELLAR_MASS,  # log stellar mass by Taylor's method
    "logMsM",  # the same by McGaugh's method
    "logMsG",  # the same from GSWLC
    "logSFR22",  # log star formation rate from 22 μm
    "logSFRN",  # the same from the near ultraviolet
    "logSFRG",  # the same from GSWLC
)
POSSIBLE_INPUTS = (
    *MEASURED_WITH_ERRORS,
    *(f"e_{name}" for name in MEASURED_WITH_ERRORS),
    *("gext", "iext"),  # Galactic extinction in g and i
    *("Ag", "Ai"),  # slopes of the correction for dust inside the galaxy
    *(PROXY, "Dist", "e_Dist", "RVel"),
)
TABLE_1_INPUTS = ("iMAG", "Ag", "Ai", STELLAR_MASS, f"e_{STELLAR_MASS}", "logSFR22", PROXY, "e_iMAG")


def load_config(changes: str | Path | Mapping[str, Any] | None = None) -> "Config":
    """Return the default configuration with the changes that a YAML file or a mapping gives."""
    if isinstance(changes, Mapping | None):
        source = "The configuration"
        values = changes or {}
    else:
        source = str(changes)
        values = read_yaml(Path(changes).expanduser(), last_key_wins=True)
    return validated(Config, merge_nested(read_yaml(DEFAULT_CONFIG_FILE), values), source)


def merge_nested(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """Return `base` updated with `changes`. Nested mappings are merged, and any other value is replaced."""
    result = dict(base)
    for key, value in changes.items():
        both_are_mappings = isinstance(value, Mapping) and isinstance(base.get(key), Mapping)
        result[key] = merge_nested(base[key], value) if both_are_mappings else value
    return result


def shorten_for_quick_run(config: "Config") -> "Config":
    """Return a configuration that still runs every stage and model, but with short training and fewer variants."""
    ablations = config.ablations
    first_ablation = next((label for label, removed in ablations.without.items() if removed), None)
    return config.with_changes(
        bootstrap_resamples=min(config.bootstrap_resamples, 500),
        sky_holdout={"inputs": config.sky_holdout.inputs[:1]},
        ablations={
            "without": {label: None for label in ablations.without if label != first_ablation},
            "models": ablations.models[:1],
        },
        noise={"multiples": config.noise.multiples[-2:]},
        importance={"models": config.importance.models[:1]},
        networks={
            name: {"epochs": min(network.epochs, 2), "passes": min(network.passes, 5), "decay": "constant"}
            for name, network in config.networks.items()
        },
        gbt={"estimators": min(config.gbt.estimators, 40), "learning_rate": 0.2, "depth": min(config.gbt.depth, 6)},
        hifrac={"epochs": min(config.hifrac.epochs, 4), "members": min(config.hifrac.members, 2)},
        search={"trials": {model: min(n_trials, 2) for model, n_trials in config.search.trials.items()}},
    )


def _check_input_columns(columns: tuple[str, ...]) -> tuple[str, ...]:
    """Refuse a column that would reveal the HI mass or does not exist, and return the columns without repeats."""
    refuse_leaks(columns)
    if unknown := [name for name in columns if name not in POSSIBLE_INPUTS]:
        raise ValueError(f"there is no column {unknown[0]}; choose from {', '.join(POSSIBLE_INPUTS)}")
    return tuple(dict.fromkeys(columns))


NetworkName = Literal["vanilla", "bnn", "bnn-vi", "bnn-mean", "dbnn"]
TunableModelName = Literal["gbt", NetworkName, "hifrac"]
ModelName = Literal["dummy", "linear", TunableModelName]
FileNameLabel = Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9+_-]{0,40}$")]
InputColumns = Annotated[tuple[str, ...], Field(min_length=1), AfterValidator(_check_input_columns)]
Count = Annotated[int, Field(gt=0, le=100_000, strict=True)]
LayerWidths = Annotated[tuple[Annotated[int, Field(gt=0, le=4096, strict=True)], ...], Field(max_length=10)]
PositiveUpToOne = Annotated[float, Field(gt=0, le=1)]
RightAscension = Annotated[float, Field(ge=0, le=360)]
Declination = Annotated[float, Field(ge=-90, le=90)]


class ConfigSection(Settings):
    """An immutable mapping in the configuration file."""

    def with_changes(self, **values: Any) -> Self:
        """Return a validated copy into which `values` have been merged."""
        return self.model_validate(merge_nested(self.model_dump(), values))


class Shares(ConfigSection):
    """The fractions of the galaxies that the random split holds out. The rest are for training."""

    validation: float = Field(ge=0.01, le=0.45)
    test: float = Field(ge=0.01, le=0.45)


class InputSet(ConfigSection):
    """A set of input columns and the models fitted to it. `fill_gaps` replaces missing values by training medians."""

    columns: InputColumns
    models: tuple[ModelName, ...] = Field(min_length=1)
    fill_gaps: bool = True


class SkyHoldout(ConfigSection):
    """The box whose HEALPix pixels are withheld, and the input sets and models refitted without them (section 2.16)."""

    nside: Literal[1, 2, 4, 8, 16, 32, 64]
    ra_deg: tuple[RightAscension, RightAscension]
    dec_deg: tuple[Declination, Declination]
    inputs: tuple[str, ...]
    models: tuple[ModelName, ...]


class Ablations(ConfigSection):
    """The refits that leave out some inputs (section 2.17). `without` gives each one's columns, or None to skip it."""

    without: dict[FileNameLabel, InputColumns | None]
    inputs: tuple[str, ...]
    models: tuple[ModelName, ...]
    splits: tuple[Literal["test", "sky"], ...]


class NoiseSettings(ConfigSection):
    """The noise added to test galaxies, in multiples of each error once capped at `largest_error` (section 2.16)."""

    multiples: tuple[Annotated[float, Field(gt=0, le=100)], ...]
    largest_error: float = Field(gt=0)


class Importance(ConfigSection):
    """The models whose permutation importance is measured."""

    models: tuple[ModelName, ...]


class GradientDescentSettings(ConfigSection):
    """The settings that every network has. `decay` is the schedule of the learning rate.

    Training stops after `patience` epochs without a better validation loss, or runs every epoch if that is None.
    """

    epochs: Count = 500
    patience: Count | None = 25
    batch_size: Count
    learning_rate: PositiveUpToOne
    weight_decay: float = Field(ge=0, le=1)
    decay: Literal["constant", "cosine"]
    hidden: LayerWidths = Field(min_length=1)


class NetworkSettings(GradientDescentSettings):
    """The settings of one of the paper's networks (sections 2.12 and 2.13), which `BayesianNetwork` explains.

    `passes` is T in eqs. 8 and 9. A network with no passes and no variance head gives point predictions only.
    """

    head_hidden: LayerWidths = ()
    activation: Literal["relu", "silu", "tanh"]
    dropout: float = Field(ge=0, le=0.9)
    prior_scale: PositiveUpToOne | None = None
    variance_head: bool = True
    passes: int = Field(100, ge=0, le=1000, strict=True)


class EnsembleSettings(GradientDescentSettings):
    """The settings of hifrac's own model: `members` networks, each giving a mixture of `components` Gaussians."""

    members: Count = Field(le=32)
    components: Count = Field(le=32)


class TreeSettings(ConfigSection):
    """The settings of the gradient-boosted trees (section 2.12). `estimators` is the greatest number of trees."""

    depth: Count = Field(le=16)
    learning_rate: PositiveUpToOne
    subsample: PositiveUpToOne
    estimators: Count


ModelSettings = NetworkSettings | EnsembleSettings | TreeSettings


class Search(ConfigSection):
    """The random search: its trials for each model, whether the paper's values stay fixed, and its input sets."""

    trials: dict[TunableModelName, Annotated[int, Field(ge=0, le=10_000, strict=True)]]
    keep_published: bool
    inputs: tuple[str, ...] = Field(min_length=1)


class Config(ConfigSection):
    """The whole configuration of a run. An input set that the user has switched off is None in `inputs`."""

    format_version: Literal[1]
    seed: int = Field(ge=0, lt=2**31, strict=True)
    bootstrap_resamples: Count
    split: Shares
    inputs: dict[FileNameLabel, InputSet | None]
    sky_holdout: SkyHoldout
    ablations: Ablations
    noise: NoiseSettings
    importance: Importance
    networks: dict[NetworkName, NetworkSettings]
    gbt: TreeSettings
    hifrac: EnsembleSettings
    search: Search

    @property
    def input_sets(self) -> dict[str, InputSet]:
        """The input sets that are switched on, by name."""
        return {name: input_set for name, input_set in self.inputs.items() if input_set is not None}

    def model_settings(self, model: str) -> ModelSettings | None:
        """Return a model's settings, or None for the dummy and the linear model, which have none."""
        settings_by_model: dict[Any, Any] = {**self.networks, "gbt": self.gbt, "hifrac": self.hifrac}
        return settings_by_model.get(model)

    def with_model_settings(self, model: str, values: Mapping[str, Any]) -> "Config":
        """Return a copy in which some of one model's settings have new values."""
        if model in self.networks:
            return self.with_changes(networks={model: values})
        return self.with_changes(**{model: values})

    def to_yaml(self) -> str:
        """Return the text of a file that `load_config` reads back as this configuration."""
        return yaml.safe_dump(self.model_dump(mode="json"), sort_keys=False, default_flow_style=None, width=110)

    @model_validator(mode="after")
    def _check_across_sections(self) -> Self:
        """Refuse an unknown input set, and an ablation that has a reserved name or cannot be fitted."""
        if not self.input_sets:
            raise ValueError("inputs: at least one input set is needed")
        for section in ("sky_holdout", "ablations", "search"):
            if unknown := [name for name in getattr(self, section).inputs if name not in self.inputs]:
                raise ValueError(f"{section}.inputs: there is no input set named {unknown[0]}")
        ablated_sets = set(self.ablations.inputs) & set(self.input_sets)
        for label, removed in self.ablations.without.items():
            # An ablation's label shares the `variant` column of metrics.csv with these.
            if label.startswith(("base", "noise-", "shuffled-", "good-photometry")):
                raise ValueError(f"ablations.without.{label}: that name belongs to another kind of variant")
            for name in ablated_sets:
                if removed and not set(removed) < set(self.input_sets[name].columns):
                    raise ValueError(f"ablations.without.{label}: it must be some, not all, of {name}'s columns")
        return self
