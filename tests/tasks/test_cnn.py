from contextlib import nullcontext
from unittest import mock

import numpy as np
import pytest
import torch
from torch.nn import functional
from torch.profiler import profile

from hpsearch import example_dropout, uniform
from hpsearch.data import Alphabet
from hpsearch.devices.transfer import to_device
from hpsearch.tasks import fast_paths
from hpsearch.tasks.cnn.convolution import ReadConv, Stem
from hpsearch.tasks.cnn.layer_inputs import LayerInputs
from hpsearch.tasks.cnn.model import MaskedCNN, dilations
from hpsearch.tasks.cnn.reads import Reads, bucket
from hpsearch.tasks.randomness import uniform_at

DNA = Alphabet.named("dna")
PARAMS = {
    "filters": 12,
    "kernel_size": 5,
    "num_layers": 3,
    "dilation_rate": 3,
    "first_dilated_layer": 1,
    "bottleneck_factor": 0.5,
    "pooling": "both",
    "dropout": 0.3,
    "mutation_rate": 0.1,
    "label_smoothing": 0.1,
    "norm": "layer",
    "reverse_complement": False,
}
VARIANTS = [
    {},
    {"pooling": "max", "kernel_size": 4},
    {"pooling": "mean", "reverse_complement": True},
    {"positions": 40},
]
_rng = np.random.default_rng(0)
SEQUENCES = ["".join(_rng.choice(list("ACGTN"), length)) for length in (1, 7, 300, 40, 256, 19)]

# Taps and dilation. From 3 to 25 taps within a read's reach, a CPU takes the Fourier path.
SHAPES = [(1, 1), (2, 1), (2, 5), (9, 1), (9, 16), (4, 7), (25, 2), (26, 3), (31, 1), (5, 200), (3, 1000)]


def pack(sequences, first_seed=0):
    codes = [DNA.encode(sequence) for sequence in sequences]
    seeds = first_seed + np.arange(len(codes))
    return Reads.pack(np.concatenate(codes), np.array([len(c) for c in codes]), seeds)


def cnn(**changes):
    torch.manual_seed(0)
    model = MaskedCNN(PARAMS | changes, DNA, classes=3)
    if model.places:
        torch.nn.init.normal_(model.places.weight[:-1])
    return model


@pytest.mark.parametrize("changes", [*VARIANTS, {"norm": "batch"}])
def test_every_parameter_gets_a_gradient(changes):
    model = cnn(**changes)
    functional.cross_entropy(model(pack(SEQUENCES)), torch.arange(6) % 3).backward()
    assert [name for name, p in model.named_parameters() if p.grad is None or not p.grad.any()] == []


@pytest.mark.parametrize("changes", [*VARIANTS, {"norm": "batch"}, {"dilation_rate": 50}])
def test_logits_do_not_depend_on_padding_or_batch_mates(changes):
    model = cnn(**changes).eval()
    alone = torch.cat([model(pack([sequence])) for sequence in SEQUENCES])
    torch.testing.assert_close(model(pack(SEQUENCES)), alone)
    torch.testing.assert_close(model(pack(SEQUENCES[::-1])), alone.flip(0))


@pytest.mark.parametrize(("size", "dilation"), SHAPES)
def test_the_packed_convolution_is_pytorchs_on_each_read(size, dilation):
    torch.manual_seed(0)
    reads, conv = pack(SEQUENCES), ReadConv(3, 2, size, dilation=dilation).double()
    features = torch.randn(len(reads.codes), 3, dtype=torch.float64, requires_grad=True)
    margins = ((size - 1) // 2 * dilation, size // 2 * dilation)
    parts = features[: reads.used].split([len(sequence) for sequence in SEQUENCES])
    expected = torch.cat(
        [
            functional.conv1d(functional.pad(p.T, margins), conv.weight, conv.bias, dilation=dilation).T
            for p in parts
        ]
    )
    actual, pull = conv(features, LayerInputs(reads))[: reads.used], torch.randn(reads.used, 2).double()
    torch.testing.assert_close(actual, expected)
    inputs = [features, conv.weight, conv.bias]
    torch.testing.assert_close(
        torch.autograd.grad(actual, inputs, pull), torch.autograd.grad(expected, inputs, pull)
    )


@pytest.mark.parametrize("size", [1, 2, 9, 40])
def test_the_stem_is_pytorchs_convolution_of_each_read(size):
    stem, encoding, reads = Stem(4, 3, size), torch.tensor(DNA.encoding), pack(SEQUENCES)
    one_hot = [encoding[DNA.encode(sequence).astype(int)].T for sequence in SEQUENCES]
    padded = [functional.pad(read, ((size - 1) // 2, size // 2)) for read in one_hot]
    expected = torch.cat([functional.conv1d(read, stem.weight, stem.bias).T for read in padded])
    torch.testing.assert_close(stem(encoding, reads.codes, LayerInputs(reads))[: reads.used], expected)


@pytest.mark.parametrize("seed", range(30))
def test_reads_that_fill_a_tile_or_a_bucket_exactly_are_convolved_alike_on_both_paths(seed, monkeypatch):
    rng = np.random.default_rng(seed)
    torch.manual_seed(seed)
    reads = pack(
        ["A" * length for length in rng.choice([1, 20, 23, 24, 44, 128, 252, 255, 256], 1 + seed % 3)]
    )
    conv = ReadConv(3, 2, int(rng.integers(3, 12)), dilation=int(rng.integers(1, 5)))
    features = torch.randn(len(reads.codes), 3, requires_grad=True)

    def results():
        output = conv(features, LayerInputs(reads))[: reads.used]
        return output, torch.autograd.grad(output.square().mean(), [features, conv.weight])

    by_fourier = results()
    monkeypatch.setattr("hpsearch.tasks.cnn.fourier.TAPS", ())
    torch.testing.assert_close(by_fourier, results())


def test_batch_norm_leaves_padding_out_of_its_statistics():
    model, reads = cnn(norm="batch", mutation_rate=0), pack(SEQUENCES)
    assert len(reads.codes) > reads.used
    model(reads)
    real = model.stem(model.encoding, reads.codes, LayerInputs(reads))[: reads.used]
    torch.testing.assert_close(model.blocks[0].norm.running_mean, 0.1 * real.mean(0))


def test_max_pooling_of_negative_features_ignores_padding():
    from hpsearch.tasks.cnn.layers import max_pool

    reads = pack(SEQUENCES)
    features = torch.where(reads.owner < 6, -1.0 - reads.owner, 0)[:, None]
    assert max_pool(features, reads).flatten().tolist() == [-1, -2, -3, -4, -5, -6]


def test_both_strands_get_the_same_prediction():
    model = cnn(reverse_complement=True).eval()
    other = [sequence[::-1].translate(str.maketrans("ACGT", "TGCA")) for sequence in SEQUENCES]
    torch.testing.assert_close(model(pack(other)), model(pack(SEQUENCES)))
    assert not torch.allclose(cnn().eval()(pack(other)), cnn().eval()(pack(SEQUENCES)))


def test_mutation_redraws_its_share_of_letters_evenly_whatever_the_batch():
    letters = torch.tensor(DNA.encode("ACGT")).long()

    def mutated(reads):
        return reads.mutated(0.2, letters, uniform_at(reads.letter_places(stream=2)))

    both = mutated(pack(["N" * 20_000, "N" * 300]))
    shares = [(both.codes[:20_000] == letter).float().mean().item() for letter in letters]
    assert shares == pytest.approx([0.05] * 4, abs=0.005)
    alone = mutated(pack(["N" * 300], first_seed=1))
    assert alone.codes[:300].equal(both.codes[20_000:20_300])
    assert not alone.codes[:300].equal(both.codes[:300])


def test_training_takes_each_kind_of_draw_from_its_own_stream_of_a_reads_seed():
    model, reads = cnn(reverse_complement=True), pack(SEQUENCES, first_seed=2**62)
    flipped = (uniform(reads.seeds, 1, stream=1) < 0.5).flatten().tolist()
    assert set(flipped) == {False, True}
    perturbed = []
    for read, draws, flip in zip(SEQUENCES, uniform(reads.seeds, 300, stream=2) / 0.1, flipped, strict=True):
        read = "".join("ACGT"[int(4 * d)] if d < 1 else old for old, d in zip(read, draws, strict=False))
        perturbed.append(read[::-1].translate(str.maketrans("ACGT", "TGCA")) if flip else read)
    plain = cnn().eval()
    plain.head = torch.nn.Identity()
    assert model(reads).equal(model.head(example_dropout(plain(pack(perturbed)), 0.3, reads.seeds)))


def all_at_once(model, reads):
    """As off the CPU, but for the norms, whose weights a CPU keeps in fp32."""
    prepared, convolutions = LayerInputs(reads), [model.stem, *(block.conv for block in model.blocks)]
    layers = [*convolutions, *(block.widen for block in model.blocks)]
    prepared.prepare([c.window(reads) for c in convolutions], [p for m in layers for p in m.parameters()])
    return prepared


@pytest.mark.parametrize("changes", [*VARIANTS, {"dilation_rate": 50}, {"kernel_size": 1}, {"num_layers": 0}])
def test_preparing_all_layers_at_once_changes_no_bit(changes, monkeypatch):
    def results():
        model = cnn(**changes)
        model.stem.bias.requires_grad_(False)
        with torch.autocast("cpu", torch.bfloat16):
            logits = model(pack(SEQUENCES))
        logits.square().sum().backward()
        return [logits, *(parameter.grad for parameter in model.parameters())]

    layer_by_layer = results()
    monkeypatch.setattr(MaskedCNN, "layer_inputs", all_at_once)
    torch.testing.assert_close(results(), layer_by_layer, rtol=0, atol=0)


@pytest.mark.parametrize(("allowance", "layouts", "casts"), [(2**30, 1, 2), (0, 4, 0)])
def test_rows_and_casts_are_made_once_if_there_is_room(allowance, layouts, casts, monkeypatch):
    monkeypatch.setattr(MaskedCNN, "layer_inputs", all_at_once)
    with fast_paths.allowing(allowance), profile(acc_events=True) as run:
        with torch.autocast("cpu", torch.bfloat16):
            logits = cnn()(pack(SEQUENCES))
        logits.sum().backward()
    names = [event.name for event in run.events() if event.cpu_parent is None or "foreach" in event.name]
    assert (names.count("aten::scatter_"), names.count("aten::_foreach_copy_")) == (layouts, casts)


@pytest.mark.parametrize("changes", VARIANTS)
def test_off_the_cpu_no_operation_waits_for_a_value(changes):
    """Meta tensors have none, so whatever would make a GPU synchronise raises."""
    meta = torch.device("meta")
    model = cnn(**changes).to(meta)
    with mock.patch("torch.autocast", lambda *_, **__: nullcontext()):  # which meta does not have
        model(to_device(pack(SEQUENCES), meta)).sum().backward()
    assert all(parameter.grad.shape == parameter.shape for parameter in model.parameters())


def test_dilations_follow_the_paper():
    assert dilations({"num_layers": 5, "dilation_rate": 3, "first_dilated_layer": 2}) == [1, 1, 3, 9, 27]


def test_few_shapes_and_little_waste():
    shapes = {bucket(size): size for size in reversed(range(2048, 65536))}
    assert len(shapes) <= 41
    assert all(size <= shape <= 1.125 * size for shape, size in shapes.items())
