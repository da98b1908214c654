"""The paper's BNN, written plainly in PyTorch. `training.py` runs this file with a Python that has torch."""

import json
import sys
import time
from itertools import pairwise

import numpy as np
import torch
from torch import nn


def main(data_path: str, settings_json: str) -> None:
    settings, data = json.loads(settings_json), np.load(data_path)
    inputs, target, test = (torch.tensor(data[name], dtype=torch.float32) for name in ("inputs", "target", "test"))
    activation = {"relu": nn.ReLU, "silu": nn.SiLU, "tanh": nn.Tanh}[settings["activation"]]
    layers = []
    for n_in, n_out in pairwise([inputs.shape[1], *settings["hidden"]]):
        layers += [nn.Linear(n_in, n_out), activation(), nn.Dropout(settings["dropout"])]
    network = nn.Sequential(*layers, nn.Linear(settings["hidden"][-1], 2))
    optimiser = torch.optim.AdamW(
        network.parameters(), settings["learning_rate"], weight_decay=settings["weight_decay"]
    )
    seconds: dict[str, list[float]] = {"epoch": [], "passes": []}
    for _ in range(settings["repeats"]):
        started = time.perf_counter()
        for rows in torch.randperm(len(inputs)).split(settings["batch_size"]):
            mean, log_variance = network(inputs[rows]).T
            loss = ((target[rows] - mean) ** 2 * torch.exp(-log_variance) + log_variance).mean() / 2
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
        trained = time.perf_counter()
        with torch.no_grad():
            torch.stack([network(test) for _ in range(settings["passes"])])
        seconds["epoch"].append(trained - started)
        seconds["passes"].append(time.perf_counter() - trained)
    print(json.dumps({name: min(times) for name, times in seconds.items()}))


if __name__ == "__main__":
    main(*sys.argv[1:])
