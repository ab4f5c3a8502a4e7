"""Code that others wrote for the array API standard, run on frit's arrays."""

import importlib

import frit
import numpy as np
import pytest

pytestmark = pytest.mark.filterwarnings("ignore::frit.FallbackWarning")

X = np.random.default_rng(0).normal(size=(60, 5)) * [1, 2, 3, 4, 5]
Y = X @ [1.0, 0, -2, 0.5, 0] + 3
ESTIMATORS = {
    "decomposition.PCA": [{"n_components": 2, "svd_solver": solver} for solver in ("full", "covariance_eigh")],
    "linear_model.Ridge": [{"solver": "svd"}],
    "linear_model.RidgeCV": [{}],
    "linear_model.RidgeClassifier": [{"solver": "svd"}],
    "discriminant_analysis.LinearDiscriminantAnalysis": [{}],
    "naive_bayes.GaussianNB": [{}],
    **{
        f"preprocessing.{name}": [{}]
        for name in ["MinMaxScaler", "MaxAbsScaler", "StandardScaler", "Normalizer", "Binarizer", "PolynomialFeatures"]
    },
}
SCIPY = """
    stats.describe(x); stats.skew(x); stats.kurtosis(x); stats.zscore(x); stats.sem(x); stats.moment(x, 3)
    stats.gmean(abs(x)); stats.ttest_ind(x, x + 1); stats.ttest_1samp(x, 0); stats.pearsonr(x[:, 0], x[:, 1])
    stats.entropy(abs(x)); stats.rankdata(x); stats.chisquare(abs(x)); stats.circmean(x); stats.variation(x)
    stats.quantile(x, 0.3); stats.normaltest(x); stats.mode(x // 1); special.logsumexp(x, 0); special.softmax(x, 1)
    special.log_softmax(x, 1); special.erf(x); special.gammaln(abs(x)); special.expit(x); special.ndtr(x)
    special.xlogy(x, abs(x)); integrate.cumulative_trapezoid(x); fft.rfft(x); cluster.vq.whiten(x)
"""


@pytest.mark.parametrize(
    ("path", "options"), [(path, options) for path, each in ESTIMATORS.items() for options in each]
)
def test_scikit_learn(path, options):
    sklearn = pytest.importorskip("sklearn")
    module, name = path.split(".")
    make = getattr(importlib.import_module(f"sklearn.{module}"), name)

    def program(xp):
        model = make(**options)
        model.fit(xp.asarray(X), xp.asarray(Y.astype(int) % 3 if sklearn.base.is_classifier(model) else Y))
        return (model.predict if hasattr(model, "predict") else model.transform)(xp.asarray(X))

    with sklearn.config_context(array_api_dispatch=True):
        np.testing.assert_allclose(program(frit).to_numpy(), program(np), rtol=1e-8, atol=1e-10)


@pytest.mark.parametrize("expression", [each.strip() for each in SCIPY.strip().replace("\n", ";").split(";")])
def test_scipy(expression):
    name = expression.split(".")[0]
    module = pytest.importorskip(f"scipy.{name}")
    ours, theirs = (eval(expression, {name: module, "x": xp.asarray(X)}) for xp in (frit, np))
    for mine, other in zip(*((ours, theirs) if isinstance(theirs, tuple) else ([ours], [theirs])), strict=True):
        assert type(mine) in (frit.ndarray, tuple)
        np.testing.assert_allclose(frit.asarray(mine).to_numpy(), other, rtol=1e-9, atol=1e-12)
