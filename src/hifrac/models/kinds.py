"""The architectures that a model file may name. A file chooses among these; it never names code to import."""

from collections.abc import Mapping
from typing import Any

from hifrac.models.adapted import AdaptedNetwork
from hifrac.models.bayesian import BayesianNetwork
from hifrac.models.distilled import PopulationNetwork
from hifrac.models.ensemble import MixtureEnsemble
from hifrac.models.network import Network
from hifrac.models.redshift_corrected import RedshiftCorrected

NETWORKS: dict[str, type[Network]] = {
    network.kind: network
    for network in (MixtureEnsemble, PopulationNetwork, BayesianNetwork, AdaptedNetwork, RedshiftCorrected)
}


def frozen(value: Any) -> Any:
    """JSON's lists as tuples, since compiled code is looked up by the settings' hash."""
    if isinstance(value, dict):
        return {key: frozen(item) for key, item in value.items()}
    return tuple(frozen(item) for item in value) if isinstance(value, list) else value


def network_from(kind: str, settings: Mapping[str, Any]) -> Network:
    """From JSON. A network that wraps another holds its base's settings."""
    arguments = frozen({key: value for key, value in settings.items() if key != "kind"})
    if "base" in arguments:
        arguments["base"] = network_from(arguments["base_kind"], arguments["base"])
    return NETWORKS[kind](**arguments)
