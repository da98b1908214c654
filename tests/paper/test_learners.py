import numpy as np
import pytest

from hifrac.paper.experiments import base_experiment, training_task
from hifrac.paper.learners import EnsembleEncoding


@pytest.mark.parametrize("inputs", ["paper+distance", "all"])
def test_the_ensembles_encoding_decorrelates_the_inputs_and_marks_the_gaps(config, sample, inputs):
    task = training_task(base_experiment(config, "hifrac", inputs), sample)
    encoded = EnsembleEncoding.fit(task.scaling, task.training.features).inputs(task.training.features)
    assert np.isfinite(encoded).all()
    assert np.corrcoef(encoded[:, :8].T) == pytest.approx(np.eye(8), abs=0.1)
    gaps = np.isnan(sample.columns["iMAG"][sample.split.training])
    assert np.abs(np.corrcoef(gaps, encoded[:, encoded.std(axis=0) > 0.01].T)[0, 1:]).max() > 0.3
