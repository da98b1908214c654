"""Bring the header of an older model file up to today's format."""

import hashlib
import math
from dataclasses import asdict
from typing import Any

import numpy as np

from hifrac.galaxies.features import AS_OBSERVED, DISTANCE_FEATURE, PAPER_DEFINITIONS, Definitions
from hifrac.models.evolution import Evolution
from hifrac.models.network import Params
from hifrac.models.redshift_corrected import RedshiftCorrected

FileHeader = dict[str, Any]
# No fitted layer holds so many exact zeros in a row, and a lost block of a disk does.
_LONGEST_RUN_OF_ZEROS = 128
_FORMAT_1_FEATURES = "SDSS model colours, linear K-corrections to z = 0.05, Petrosian radii, MPA-JHU masses, H0 = 70"
_FORMAT_3_FEATURES = "rest-frame SDSS model colours, Petrosian radii, MPA-JHU masses, H0 = 70"
# A model with no distance learnt its masses at the redshifts of its training galaxies, whatever the row's own.
_TRAINING_REDSHIFT = 0.027


def weights_sha256(params: Params) -> str:
    digest = hashlib.sha256()
    for name in sorted(params):
        digest.update(name.encode() + np.ascontiguousarray(params[name], "<f4").tobytes())
    return digest.hexdigest()


def _with_redshift_in_masses(header: FileHeader) -> FileHeader:
    """From masses of 2.356e5 D_L² S."""
    network, scaling, calibration = header["network"], header["scaling"], header["calibration"]
    shift_dex = -2 * math.log10(1 + _TRAINING_REDSHIFT)
    header = header | {"detection_floor": [[mass, floor + shift_dex] for mass, floor in header["detection_floor"]]}
    if DISTANCE_FEATURE not in scaling["names"]:
        return header | {"calibration": calibration | {"shift_dex": calibration["shift_dex"] + shift_dex}}
    index = scaling["names"].index(DISTANCE_FEATURE)
    distance = {"distance_input": index, "centre": scaling["centre"][index], "scale": scaling["scale"][index]}
    wrapper = {"kind": RedshiftCorrected.kind, "base": network, "base_kind": network["kind"]}
    return header | {"network": wrapper | distance}


def _from_format_1(header: FileHeader, params: Params) -> FileHeader:
    """It had no checksum, and left unsaid what the model describes and which definitions it follows."""
    if any(bytes(4 * _LONGEST_RUN_OF_ZEROS) in value.tobytes() for name, value in params.items() if "weight" in name):
        raise ValueError("a block of its weights is blank")
    header = header | {"weights_sha256": weights_sha256(params)}
    if "paper" in header["training"].get("recipe", {}):
        return header | {"describes": "detections", "definitions": asdict(PAPER_DEFINITIONS)}
    describes = "detections" if DISTANCE_FEATURE in header["scaling"]["names"] else "population"
    definitions = Definitions(_FORMAT_1_FEATURES, hi_mass="2.356e5 D_L^2 S / (1 + z)^2")
    return _with_redshift_in_masses(header) | {"describes": describes, "definitions": asdict(definitions)}


def _from_format_2(header: FileHeader, params: Params) -> FileHeader:
    """It took photometry as observed out to z = 0.05, and assumed no evolution."""
    # It keeps its medians, and its intervals span what today's prior allows.
    evolution = Evolution(_TRAINING_REDSHIFT, 0.0, round(math.hypot(Evolution.mean, Evolution.sigma), 1))
    header = header | {"evolution": asdict(evolution)}
    if header["definitions"]["features"] != _FORMAT_1_FEATURES:
        return header
    renamed = {rest: observed for observed, rest in AS_OBSERVED.items()}
    return header | {
        "scaling": header["scaling"] | {"names": [renamed.get(name, name) for name in header["scaling"]["names"]]},
        "definitions": header["definitions"] | {"features": _FORMAT_3_FEATURES},
    }


_STEPS = (_from_format_1, _from_format_2)
FORMAT_VERSION = len(_STEPS) + 1


def migrated(header: FileHeader, params: Params) -> FileHeader:
    for step in _STEPS[header["format_version"] - 1 :]:
        header = step(header, params)
    return header
