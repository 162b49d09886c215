"""Several views in scikit-learn's tools, which expect one table."""

import numpy as np
import pytest
import sklearn
from fixtures.make_models import tables
from sklearn.model_selection import cross_val_predict

import kernelclust as kc


@pytest.mark.parametrize("name", ["AutoCluster", "WeightedKernelPCA"])
def test_pandas_output_keeps_the_identifiers_of_several_views(name):
    views, _ = tables(range(30))
    model = getattr(kc, name)(3, random_state=0)
    plain = model.fit_transform(views)
    assert isinstance(plain, np.ndarray)
    backwards = views["first"][::-1]
    with sklearn.config_context(transform_output="pandas"):
        listed = model.transform([backwards, views["second"]])
    assert listed.index.equals(backwards.index)
    np.testing.assert_allclose(listed, plain[::-1], atol=1e-9)
    named = model.set_output(transform="pandas").fit_transform(views)
    assert named.index.equals(views["first"].index)
    assert named.columns.tolist() == model.get_feature_names_out().tolist()


@pytest.mark.parametrize(
    "kernels",
    [{"view0": "precomputed"}, "kernelclust:precomputed", {"view0": ["precomputed"], "view1": "precomputed"}],
    ids=str,
)
def test_cross_validation_cuts_a_kernel_however_it_is_named(kernels):
    views, groups = tables(range(30))
    kernel = views["first"].to_numpy() @ views["first"].to_numpy().T
    X = np.dstack([kernel, kernel]) if "view1" in kernels else kernel
    assert cross_val_predict(kc.MKLClassifier(kernels=kernels), X, groups, cv=2).tolist() == groups.tolist()
