"""How far a classifier is from being fooled: attacks, adversarial training and certificates."""

from robustcore.adversarial._attacks import Attack, fgsm, pgd, robust_accuracy
from robustcore.adversarial._certificates import certified_radius, flip_estimate, lipschitz_bound
from robustcore.adversarial._linear import LinearModel
from robustcore.adversarial._protocols import Classifier, Model, Trainable
from robustcore.adversarial._separation import Separation, class_separation
from robustcore.adversarial._torch import TorchModel
from robustcore.adversarial._training import Tradeoff, adversarial_train, tradeoff_curve

__all__ = [
    "Attack",
    "Classifier",
    "LinearModel",
    "Model",
    "Separation",
    "TorchModel",
    "Tradeoff",
    "Trainable",
    "adversarial_train",
    "certified_radius",
    "class_separation",
    "fgsm",
    "flip_estimate",
    "lipschitz_bound",
    "pgd",
    "robust_accuracy",
    "tradeoff_curve",
]
