"""A scikit-learn detector for the anomaly benchmark.

jaxsafe anomaly-benchmark --detector benchmark_detector.py:mixture --task classic
"""

from sklearn.mixture import GaussianMixture

mixture = GaussianMixture(n_components=4, random_state=0)
