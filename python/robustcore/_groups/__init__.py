"""Groups that the mean cannot see, because they hardly move it. They show in whitened rows.

`fit_covariance` and `find_poison` both start from what `fit_mean` removed or doubted, add seeds of
their own, grow each seed here, and hold the result against the table's natural groups.
"""
