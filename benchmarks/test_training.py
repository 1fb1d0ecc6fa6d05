"""The trainer beside a plain DataLoader loop with the same network, optimiser settings and batch size."""

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader, TensorDataset

from kevbench.estimators.architectures import Cnn, LogRate
from kevbench.estimators.training import DeviceWindows, Options, Trainer
from kevbench.protocol.task_data import TaskData
from kevbench.specs.catalogue import find
from kevbench.specs.task import TaskSpec

EPOCHS, BATCH = 15, 64
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
CASES = [("cpu", False, False)] + [
    pytest.param("cuda", g, m, marks=needs_gpu) for g in (False, True) for m in (False, True)
]


@pytest.mark.parametrize("bin_s", [16, 1])
@pytest.mark.parametrize(("device", "cuda_graph", "mixed_precision"), CASES)
def test_training(side_by_side, device, cuda_graph, mixed_precision, bin_s):
    torch.set_num_threads(1)
    task = find(TaskSpec, "variability-sim")
    data = TaskData(task, task.resolve({"bin_s": bin_s}))
    classes = np.unique(data.samples["label"], return_inverse=True)[1]
    train, test = data.folds[0].train_rows, data.folds[0].test_rows
    values = torch.tensor(np.asarray(data.inputs))
    typical = float(values.sum(dim=1).mean())

    def network():
        torch.manual_seed(0)
        return Cnn(LogRate(typical), 1, data.inputs.length, 9, 16, fourier=True).to(device)

    def accuracy(model):
        with torch.no_grad():
            return (model.eval()(values[test].to(device)).argmax(dim=1).cpu().numpy() == classes[test]).mean()

    def ours():
        options = Options(BATCH, 3e-3, 1e-2, 0.045, mixed_precision, cuda_graph, 0)
        trainer = Trainer(network(), DeviceWindows(data.inputs, device), classes, np.ones(9), options, device)
        for _ in range(EPOCHS):
            trainer.epoch(torch.tensor(train, device=device))
        return accuracy(trainer.network)

    def peer():
        model = network()
        optimiser = torch.optim.AdamW(model.parameters(), 3e-3, weight_decay=1e-2)
        samples = TensorDataset(values[train], torch.tensor(classes[train]))
        loader = DataLoader(samples, BATCH, shuffle=True, drop_last=True, pin_memory=device == "cuda")
        for _ in range(EPOCHS):
            for windows, labels in loader:
                optimiser.zero_grad()
                logits = model(windows.to(device))
                torch.nn.functional.cross_entropy(logits, labels.to(device), label_smoothing=0.045).backward()
                optimiser.step()
        return accuracy(model)

    scores = side_by_side(ours, peer, "a DataLoader loop", rounds=3)
    print("Accuracy: {:.3f} and {:.3f}".format(*scores))
    assert min(scores) > 0.4
