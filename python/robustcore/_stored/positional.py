"""Formats 1 and 2 stored some classes' fields by position. These were their names."""

from collections.abc import Sequence

from robustcore._stored.formats import State

FIELDS = {
    "Step": "reason rows weight distance confidence columns",
    "MeanFit": "mean weights scores top_eigenvalue converged steps doubts sample_weight "
    "column_names cells cell_counts groups scoring",
    "CovarianceFit": "location support distances components explained_variance shrinkage "
    "_model _labels",
    "AggregateReport": "weights shares dropped",
    "linalg.Eigenpairs": "values vectors residuals converged",
    "poisoning.ClassSummary": "size flagged reasons separation",
    "poisoning.PoisonReport": "suspects scores reasons classes",
    "sos.SosFit": "mean weights degree spread directions filter_fit",
}


def named_fields(kind: str, values: Sequence) -> State:
    # Format 1 had only the first few.
    return dict(zip(FIELDS[kind].split(), values, strict=False))
