import numpy as np
import pytest
import torch

from hpsearch.scoring.calibration import Calibration


def found(logits, targets, parts):
    calibration = Calibration()
    for rows in np.array_split(np.arange(len(targets)), parts):
        calibration.add(logits[rows], targets[rows], rows, len(targets))
    return calibration.temperature()


@pytest.mark.parametrize("temperature", [0.3, 1, 2.5])
def test_it_finds_the_temperature_that_drew_the_classes_however_they_are_batched(temperature):
    generator = torch.Generator().manual_seed(0)
    logits = 2 * temperature * torch.randn(9000, 5, generator=generator)
    targets = torch.multinomial((logits / temperature).softmax(1), 1, generator=generator)[:, 0]
    assert found(logits, targets, 1) == pytest.approx(temperature, rel=0.1)
    assert found(logits, targets, 37) == pytest.approx(found(logits, targets, 1), rel=0.01)


def test_a_few_right_answers_do_not_make_it_certain():
    logits = torch.tensor([[2.0, 0]] * 18)
    confidence = (logits[0] / found(logits, torch.zeros(18).long(), 1)).softmax(0)[0]
    assert confidence == pytest.approx(19 / 20, abs=0.005)
