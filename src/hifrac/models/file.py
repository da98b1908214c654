"""The model file: one safetensors file, with everything but the weights as JSON in its header."""

import hashlib
import json
from dataclasses import asdict, dataclass, field
from itertools import pairwise
from pathlib import Path
from typing import Any, Literal

import numpy as np
import safetensors
import safetensors.numpy

from hifrac.errors import HifracError
from hifrac.galaxies.features import CURRENT_DEFINITIONS, PAPER_DEFINITIONS, Definitions
from hifrac.models.evolution import Evolution
from hifrac.models.kernels import Components
from hifrac.models.kinds import frozen, network_from
from hifrac.models.migrations import FORMAT_VERSION, migrated, weights_sha256
from hifrac.models.network import Network, Params
from hifrac.models.scaling import Scaling
from hifrac.tables.atomic import atomic_path

HEADER_KEY = "hifrac"


@dataclass(frozen=True)
class Calibration:
    """Corrections measured on held-out galaxies, which every prediction gets.

    Each component's width is multiplied by `stretch`, and its mean moved by `shift_dex`.
    `shared_error_dex` is the zero-point error common to a catalogue, and is added to every width.
    """

    stretch: float = 1.0
    shift_dex: float = 0.0
    shared_error_dex: float = 0.0

    def applied_to(self, components: Components) -> Components:
        log_weights, means, sigmas = components
        variances = (self.stretch * sigmas) ** 2 + self.shared_error_dex**2
        return Components(log_weights, means + self.shift_dex, variances**0.5)


def floor_at(knots: tuple[tuple[float, float], ...], log_mstar: Any) -> Any:
    """Linear between the knots, in NumPy or JAX. A search for each row's knot would be slower."""
    steps = ((y1 - y0) / (x1 - x0) * (log_mstar.clip(x0, x1) - x0) for (x0, y0), (x1, y1) in pairwise(knots))
    return sum(steps, 0 * log_mstar + (knots[0][1] if knots else 0))


@dataclass(frozen=True)
class ModelFile:
    """All that a model is. A feature named `column:NAME` is the table's own column NAME, as it stands.

    `detection_floor` is the least log M_HI that a training survey could detect, as (log M*, log M_HI) knots.
    `training` records the recipe, seed, data hashes and scores. A model that `describes` detections has a survey's
    selection in it already.
    """

    name: str
    network: Network
    scaling: Scaling
    params: Params
    calibration: Calibration = Calibration()
    detection_floor: tuple[tuple[float, float], ...] = ()
    training: dict[str, Any] = field(default_factory=dict)
    describes: Literal["population", "detections"] = "population"
    definitions: Definitions = CURRENT_DEFINITIONS
    evolution: Evolution = field(default_factory=Evolution)

    def floor_at(self, log_mstar: np.ndarray) -> np.ndarray:
        return floor_at(self.detection_floor, log_mstar)

    def to_bytes(self) -> bytes:
        header = {
            "format_version": FORMAT_VERSION,
            "name": self.name,
            "describes": self.describes,
            "definitions": asdict(self.definitions),
            "weights_sha256": weights_sha256(self.params),
            "network": {"kind": self.network.kind, **asdict(self.network)},
            "scaling": asdict(self.scaling),
            "calibration": asdict(self.calibration),
            "evolution": asdict(self.evolution),
            "detection_floor": self.detection_floor,
            "training": self.training,
        }
        arrays = {name: np.ascontiguousarray(value) for name, value in self.params.items()}
        return safetensors.numpy.save(arrays, {HEADER_KEY: json.dumps(header, sort_keys=True)})

    def sha256(self) -> str:
        return hashlib.sha256(self.to_bytes()).hexdigest()

    def save(self, path: str | Path) -> None:
        with atomic_path(path) as temporary:
            temporary.write_bytes(self.to_bytes())


def _checked(header: dict[str, Any], params: Params) -> ModelFile:
    network = network_from(header["network"]["kind"], header["network"])
    scaling = Scaling(**frozen(header["scaling"]))
    expected = network.init(np.random.default_rng(0), scaling.n_inputs)
    if {name: value.shape for name, value in expected.items()} != {n: v.shape for n, v in params.items()}:
        raise ValueError("its weights do not fit its architecture")
    if not all(np.isfinite(value).all() for value in params.values()):
        raise ValueError("some weights are not finite")
    if weights_sha256(params) != header["weights_sha256"]:
        raise ValueError("its weights do not match their checksum")
    if header["describes"] not in ("population", "detections"):
        raise ValueError("it does not say what it describes")
    calibration, floor = Calibration(**header["calibration"]), frozen(header["detection_floor"])
    meaning = header["describes"], Definitions(**header["definitions"]), Evolution(**header["evolution"])
    return ModelFile(header["name"], network, scaling, params, calibration, floor, header["training"], *meaning)


def read_model_file(path: Path) -> ModelFile:
    try:
        with safetensors.safe_open(path, framework="numpy") as file:
            header = json.loads((file.metadata() or {})[HEADER_KEY])
            params = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118 (not a dict)
        version = header["format_version"]
        model = _checked(migrated(header, params), params) if version <= FORMAT_VERSION else None
    except (safetensors.SafetensorError, AttributeError, KeyError, TypeError, ValueError) as error:
        raise HifracError(f"{path} is not a hifrac model file, or it is damaged ({error}).") from error
    if model is None:
        raise HifracError(f"{path} has model format {version}; this hifrac reads up to {FORMAT_VERSION}: upgrade it.")
    if model.definitions not in (CURRENT_DEFINITIONS, PAPER_DEFINITIONS):
        raise HifracError(f"{path} follows {model.definitions}, which this hifrac does not know: upgrade it.")
    return model
