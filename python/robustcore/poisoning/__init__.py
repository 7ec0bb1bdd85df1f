"""Poisoned training sets: find the poison, and attacks with which to test a defence."""

from robustcore.poisoning._collision import Collision, feature_collision
from robustcore.poisoning._find import ClassSummary, PoisonReport, find_poison
from robustcore.poisoning._relabel import Poisoned, flip_labels, patch_trigger, plant_backdoor
from robustcore.poisoning._sphere_slab import SphereSlab, fit_sphere_slab
from robustcore.poisoning._svm_attack import sphere_slab_attack

__all__ = [
    "ClassSummary",
    "Collision",
    "PoisonReport",
    "Poisoned",
    "SphereSlab",
    "feature_collision",
    "find_poison",
    "fit_sphere_slab",
    "flip_labels",
    "patch_trigger",
    "plant_backdoor",
    "sphere_slab_attack",
]
