"""Writes classifier.onnx, pixels.csv.gz and labels.csv. It needs torch, onnx and scikit-learn.

The images are scikit-learn's copy of Optical Recognition of Handwritten Digits (E. Alpaydin and
C. Kaynak; UCI Machine Learning Repository, CC BY 4.0). They are shuffled, the first 500 train the
classifier, and the other 1,297 are the stream.
"""

from pathlib import Path

import numpy as np
import torch
from sklearn.datasets import load_digits
from torch import nn

HERE = Path(__file__).parent
TRAINING_ROWS = 500


class Classifier(nn.Module):
    def __init__(self):
        super().__init__()
        self.logits = nn.Sequential(nn.Linear(64, 16), nn.ReLU(), nn.Linear(16, 10))

    def forward(self, pixels):
        return self.logits(pixels / 16).softmax(dim=1)


table = np.random.default_rng(0).permutation(np.column_stack(load_digits(return_X_y=True)))
np.savetxt(HERE / "labels.csv", table[TRAINING_ROWS:, -1], "%d")
np.savetxt(HERE / "pixels.csv.gz", table[TRAINING_ROWS:, :-1], "%d", ",")

torch.manual_seed(0)
rows = torch.tensor(table[:TRAINING_ROWS]).float()
x, y = rows[:, :-1], rows[:, -1].long()
network = Classifier()
optimizer = torch.optim.Adam(network.parameters(), 0.01, weight_decay=0.001)
for _ in range(300):
    optimizer.zero_grad()
    nn.functional.nll_loss(network(x).log(), y).backward()
    optimizer.step()
torch.onnx.export(network.eval(), (x[:1],), HERE / "classifier.onnx", dynamo=False)
