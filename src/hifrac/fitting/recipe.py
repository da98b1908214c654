"""The versioned configurations from which the shipped models are rebuilt."""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, model_validator

from hifrac.fitting.loop import Schedule
from hifrac.models.file import Calibration
from hifrac.settings import Settings, find_settings, read_yaml, validated

RECIPES = {path.stem: path for path in sorted(Path(__file__).with_name("recipes").glob("*.yaml"))}


class Shape(Settings):
    members: PositiveInt
    hidden: tuple[PositiveInt, ...]
    components: PositiveInt

    def shape(self) -> dict:
        return self.model_dump(include=set(Shape.model_fields))


class SurveyWeights(Settings):
    """How many times each of a survey's rows counts: for what galaxies look like, and for their HI.

    A survey with a `zero_point` gets its own offset in HI mass. The offsets average to zero, with these weights.
    """

    optical: NonNegativeFloat
    hi: NonNegativeFloat
    zero_point: NonNegativeFloat | None = None


class DensitySettings(Settings):
    components: PositiveInt
    steps: PositiveInt


class TeacherSettings(Shape):
    """The gas-poor prior is in log10(M_HI/M*), at M* = 10^10.5. Its errors are of the mean, slope and ln(sigma).

    `survey_weight_error` is the scatter among the members of the natural logarithm of each survey's weight.
    `Teacher` explains the rest.
    """

    gas_poor_mean: float
    gas_poor_slope: float = 0.0
    gas_poor_environment_slope: float = 0.0
    gas_poor_sigma: PositiveFloat
    gas_poor_errors: tuple[NonNegativeFloat, NonNegativeFloat, NonNegativeFloat] = (0.0, 0.0, 0.0)
    least_gas_fraction: float = Field(-2.5, lt=0)  # of the other components' means
    saturation_log_mhi: float | None = None
    survey_weight_error: NonNegativeFloat = 0.0
    fillings: PositiveInt
    schedule: Schedule


class StudentSettings(Shape):
    rows: PositiveInt
    schedule: Schedule


class _Recipe(Settings):
    format_version: Literal[1]
    name: str
    seed: int = Field(ge=0)


class PopulationRecipe(_Recipe):
    method: Literal["population"]
    surveys: dict[str, SurveyWeights] = Field(min_length=1)  # Any other is left out.
    density: DensitySettings
    teacher: TeacherSettings
    student: StudentSettings
    calibration: Calibration

    @model_validator(mode="after")
    def _heads_share_the_teachers(self) -> Self:
        if self.teacher.members % self.student.members:
            raise ValueError("teacher.members must be a multiple of student.members")
        return self


class DetectionsRecipe(_Recipe):
    method: Literal["detections"]
    surveys: tuple[str, ...] | None = None  # All of them, if none is named.
    network: Shape
    copies: PositiveInt
    schedule: Schedule


Recipe = Annotated[PopulationRecipe | DetectionsRecipe, Field(discriminator="method")]


def read_recipe(name: str | Path) -> Recipe:
    """A shipped recipe by name, or a YAML file of the same form."""
    path = find_settings(name, RECIPES, "recipe")
    return validated(Recipe, read_yaml(path, last_key_wins=True), path)
