"""The examples' network, trained with local steps on a sample of the clients in each round."""

import importlib
from pathlib import Path

import pytest

pytest.importorskip("sklearn")


@pytest.fixture
def digits(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[1] / "examples")
    return importlib.import_module("federated_digits")


def accuracy(digits, rule, attack, split):
    """For each digit."""
    return digits.train(digits.RULES[rule](), digits.ATTACKS[attack], split, seed=0)


@pytest.mark.parametrize(
    ("name", "lines"), [("federated_digits.py", 24), ("federated_insider.py", 16)]
)
def test_the_examples_print_their_tables(digits, name, lines, monkeypatch, capsys):
    monkeypatch.setattr("sys.argv", [name])
    monkeypatch.setattr(digits, "ROUNDS", 1)
    importlib.import_module(Path(name).stem).main()
    header, *rows = capsys.readouterr().out.splitlines()
    assert header.startswith("classes") and len(rows) == lines


@pytest.mark.parametrize(
    ("rule", "attack"),
    [
        ("aggregate", "none"),
        ("aggregate", "inner product"),
        ("Aggregator", "inner product"),
        ("Aggregator", "flipped labels"),
        ("Aggregator", "flipped sign"),
        ("Aggregator", "sleeper"),
    ],
)
def test_attacks_on_uneven_classes_cost_little(digits, rule, attack):
    clean = accuracy(digits, "honest only", "none", "uneven").mean()
    assert accuracy(digits, rule, attack, "uneven").mean() > clean - 2 > 90
    assert attack == "none" or accuracy(digits, "mean", attack, "uneven").mean() < clean - 4


def test_the_digit_that_two_clients_hold_is_learnt(digits):
    clean = accuracy(digits, "mean", "none", "rare")[9]
    assert accuracy(digits, "Aggregator", "none", "rare")[9] > clean - 4 > 75
    assert accuracy(digits, "median", "none", "rare")[9] < clean - 20


def test_insiders_cannot_earn_the_pull_to_reverse_the_training(digits):
    example = importlib.import_module("federated_insider")
    attack = example.insider(example.AIMS["undo the training"], seed=0)
    assert digits.train(digits.RULES["Aggregator"](), attack, "lopsided", seed=0).mean() > 85


def test_one_round_at_a_time_does_not_erase_that_digit(digits):
    assert accuracy(digits, "aggregate", "none", "rare")[9] > 50
