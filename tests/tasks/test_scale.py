"""The default space suits the data and the time allowed."""

import numpy as np
import pytest

from hpsearch.api.search import create
from hpsearch.config.load import read_study
from hpsearch.config.study import StudyConfig
from hpsearch.storage.definition import Definition
from hpsearch.tasks.cnn.scale import scale
from tests.data.samples import reads
from tests.rig import CPU

TWO_CORES = CPU.model_copy(update={"threads": 2})


def scaled(examples=6000, length=150, device=TWO_CORES, **keys):
    return scale(
        np.full(examples, length), StudyConfig(name="test", data={"train": "reads.csv"}, **keys), device
    )


def work(found):
    return found.filters**2 * found.epochs


def test_more_time_or_a_faster_device_buys_a_larger_trial():
    assert work(scaled(timeout="2m")) < work(scaled(timeout="10m")) < work(scaled(timeout="1h"))
    gpu = CPU.model_copy(update={"kind": "cuda"})
    assert (
        work(scaled(device=CPU, timeout="5m"))
        < work(scaled(timeout="5m"))
        < work(scaled(device=gpu, timeout="5m"))
    )


def test_neither_memory_nor_a_mere_pause_changes_the_space():
    small = TWO_CORES.model_copy(update={"capacity": 2**20})
    assert scaled(device=small, timeout="20m") == scaled(timeout="20m")
    assert scaled(trials=2, timeout="10s") == scaled(device=CPU) == scaled()


def test_more_examples_mean_larger_batches_and_fewer_epochs_and_longer_reads_more_layers():
    few, many = scaled(2000, timeout="1h"), scaled(200_000, timeout="1h")
    assert few.batch_size < many.batch_size and few.epochs > many.epochs
    assert [scaled(length=length).num_layers for length in (1, 70, 150, 10**6)] == [2, 4, 5, 6]


def test_a_model_that_the_user_makes_larger_gets_fewer_epochs():
    assert scaled(params={"filters": [256, 512]}).epochs < scaled().epochs
    assert scaled(params={"filters": "wide", "batch_size": "full"}) == scaled()


@pytest.mark.parametrize("stated", [{"params": {"epochs": 2}}, {"examples_per_epoch": 10**6}, {"trials": 1}])
def test_epochs_are_shortened_to_fit_the_time_unless_the_user_has_spoken(stated):
    assert 10_000 < scaled(3_000_000, timeout="20m").examples_per_epoch < 500_000
    assert scaled(3_000_000, timeout="20m", **stated).examples_per_epoch is None


def test_a_shortened_epoch_is_what_a_trial_runs_and_lasts_when_the_time_changes(rig):
    rig.project.reads(3000)
    study = rig.project.write("study.toml", 'name = "test"\ntimeout = "2s"\ndata.train = "reads.csv"\n')
    configs = [read_study(study, {"timeout": timeout}) for timeout in ("2s", "5h")]
    short, long = (Definition.create(config, rig.session().describe(config)) for config in configs)
    epoch = short.description.examples_per_epoch
    assert epoch < 1000 and long.description.examples_per_epoch is None
    assert short.space != long.space
    continued = short.continued(long.config, long.description)
    assert (continued.space, continued.description) == (short.space, short.description)
    assert rig.train(study)["optimizer_steps"] == 3 * -(-epoch // short.first_guess()["batch_size"])


def test_a_starting_point_holds_when_the_time_changes(rig):
    rig.project.reads(3000)
    study = rig.project.write(
        "study.toml", 'name = "test"\ndata.train = "reads.csv"\nstart = [{filters = 24}]'
    )
    for timeout in ("2s", "5h"):
        _, definition = create(rig.session(), read_study(study, {"timeout": timeout}), None, None)
        assert definition.starts == [{"filters": 24}]


def test_the_defaults_learn_a_motif_in_proteins(rig):
    rng = np.random.default_rng(0)
    flanks = ["".join(rng.choice(list("ACDEFGHIKLMNPQRSTVWY"), rng.integers(5, 15))) for _ in range(301)]
    motifs = [("HEAGH", "protease"), ("GKSTW", "kinase")] * 150
    lines = [f"{flanks[i]}{motif}{flanks[i + 1]},{label}\n" for i, (motif, label) in enumerate(motifs)]
    rig.project.write("proteins.csv", "sequence,label\n" + "".join(lines))
    study = rig.project.write("study.toml", 'name = "test"\ndata.train = "proteins.csv"\nparams.epochs = 4\n')
    assert rig.train(study).ending.value > 0.95


@pytest.mark.parametrize(("params", "optimizer"), [({}, "muon"), ({"learning_rate": 1e-3}, "adamw")])
def test_a_stated_learning_rate_is_taken_for_adamws(rig, params, optimizer):
    rig.project.reads()
    config = StudyConfig(name="test", data={"train": rig.project.folder / "reads.csv"}, params=params)
    assert rig.session().describe(config).parameters["optimizer"].default == optimizer


def defaults_for(rig, sequences, labels):
    rows = "".join(f"{sequence},{label}\n" for sequence, label in zip(sequences, labels, strict=True))
    config = StudyConfig(name="test", data={"train": rig.project.write("reads.csv", "sequence,y\n" + rows)})
    found = rig.session().describe(config).parameters
    return [
        found[name].default for name in ("trim_start", "trim_end", "positions", "reverse_complement")
    ], found


def test_adapters_are_trimmed_and_places_and_strands_are_searched(rig):
    inserts, labels = zip(*reads(60), strict=True)
    chosen, found = defaults_for(rig, [f"TGCATTTTTTTC{insert}GGTTACGGC" for insert in inserts], labels)
    assert chosen == [12, 9, [0, 30], [False, True]] and found["mutation_rate"].guess > 0
    chosen, _ = defaults_for(rig, [f"ATG{insert[n % 5 :]}" for n, insert in enumerate(inserts)], labels)
    assert chosen == [0, 0, 0, [False, True]]


@pytest.mark.parametrize("as_label", [lambda has: "ab"[has], lambda has: has + 0.5], ids=["class", "number"])
@pytest.mark.parametrize(
    ("motifs", "is_both"), [(["GGAAGGAA", "TTCCTTCC"], True), (["GGAAGGAA"], False), ([""], False)]
)
def test_the_first_guess_reads_both_strands_if_the_signal_is_on_either(rig, as_label, motifs, is_both):
    rng = np.random.default_rng(0)
    halves = ["".join(rng.choice(list("ACGT"), 15)) for _ in range(3000)]
    has = [n % 2 for n in range(1500)]
    sequences = [halves[n] + one * str(rng.choice(motifs)) + halves[-n - 1] for n, one in enumerate(has)]
    _, found = defaults_for(rig, sequences, list(map(as_label, has)))
    assert found["reverse_complement"].guess is is_both


def test_variants_of_a_protein_are_learned_from_the_part_that_varies(rig):
    rng, letters = np.random.default_rng(0), "ACDEFGHIKLMNPQRSTVWY"
    protein, sites = "".join(rng.choice(list(letters), 200)), rng.integers(6, size=(300, 3))
    variants = [f"{protein[:50]}{letters[a]}{letters[b]}MKW{letters[c]}{protein[56:]}" for a, b, c in sites]
    chosen, found = defaults_for(rig, variants, sites @ [0.7, -0.3, 0.1])
    assert chosen == [50, 144, [0, 6], False] and found["mutation_rate"].default == 0
    trial = rig.train(
        rig.project.write("s.toml", 'name = "test"\ndata.train = "reads.csv"\nparams.epochs = 8\n')
    )
    assert (
        trial.evaluate()["spearman"] == pytest.approx(trial.ending.value, abs=0.01)
        and trial.ending.value > 0.9
    )
