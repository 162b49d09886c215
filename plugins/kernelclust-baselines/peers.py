"""Agreement with independent implementations, and the time beside theirs, on one thread.

    pip install --no-deps snfpy mvlearn seaborn
    python peers.py python DATA          snfpy and mvlearn
    python peers.py octave DATA CODE     the authors' MATLAB code, all under the folder CODE

DATA is the folder of public sets that kernelclust's own benchmarks use.
"""

import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
from scipy.io import loadmat, savemat
from sklearn.cluster import KMeans, spectral_clustering
from sklearn.metrics import adjusted_rand_score
from sklearn.preprocessing import normalize, scale
from threadpoolctl import threadpool_limits

import kernelclust as kc

SETS = ("aloi1079", "cub", "snare_cellmix", "cite_pbmc_inhouse", "msrcv1", "tcga_breast", "mfeat")
_START = "K = knorm(kcenter(K)); n = rows(K); m = size(K, 3);"
_FUNCTIONS = {
    # MATLAB's, which Octave lacks.
    "quadprog": """function [x, value] = quadprog(H, f, A, b, E, e, low, high)
        [x, value] = qp(f + 1 / numel(f), H / norm(H), f, E, e, low, high); end""",
    # The paper on MKKM-MR squares the weights here, and its code does not.
    "mycombFun": "function C = mycombFun(K, w) C = sum(K .* reshape(w .^ 2, 1, 1, []), 3); end",
}
AUTHORS = {
    "mkkm_mr": "H = myregmultikernelclustering(K, calM(K), k, 1);",
    "localized_mkkm": """S = genarateNeighborhood(mean(K, 3), round(0.4 * n)); A = zeros(n);
        for i = 1:n, A(S(:, i), S(:, i)) += 1; end;
        H = localizedSimpleMKKM(K, k, A, struct("seuildiffsigma", 1e-5, "goldensearch_deltmax", 0.1,
        "numericalprecision", 1e-10, "goldensearchmax", 1e-8));""",
    "late_fusion": """top = @(M) nthargout(1:2, @eigs, (M + M') / 2, k, "la"){1};
        A = top(mean(K, 3));
        for p = 1:m, B = top(K(:, :, p)); [U, ~, V] = svd(B' * A); P(:, :, p) = B * U * V'; end;
        H = multikernelLatefusionAlignmentclustering4(P, k, 1, n, [], A);""",
}


def load(folder, name):
    """Standardised views, and the number of classes."""
    file = np.load(Path(folder) / f"{name}.npz")
    views = [file[f"view{i}"].astype(float) for i in range(len(file["view_names"]))]
    return [scale(view) for view in views], len(set(file["y"]))


def timed(function, *arguments):
    start = time.perf_counter()
    return function(*arguments), time.perf_counter() - start


def ours(method, views, k):
    return kc.make(method, n_clusters=k, scaling="none", random_state=0).fit_predict(views)


def snfpy(views, k):
    from snf import compute

    compute.check_array = lambda values, **_: np.array(values)  # its arguments have left scikit-learn
    return spectral_clustering(
        compute.snf(compute.make_affinity(views)), n_clusters=k, n_init=50, random_state=0
    )


def mvlearn(views, k):
    from mvlearn.cluster import MultiviewCoRegSpectralClustering

    return MultiviewCoRegSpectralClustering(k, n_init=50, random_state=0).fit_predict(views)


def python(folder):
    print(
        "| Set | N | snf: index | Times as fast | coregularized: index | Times as fast |\n" + "|---" * 6 + "|"
    )
    for name in SETS:
        (views, k), cells = load(folder, name), []
        for method, peer in ("snf", snfpy), ("coregularized", mvlearn):
            for warmed in (lambda *given, method=method: ours(method, *given)), peer:
                warmed([view[:60] for view in views], 2)
            (own, seconds), (theirs, their_seconds) = timed(ours, method, views, k), timed(peer, views, k)
            cells += [f"{adjusted_rand_score(own, theirs):.2f}", f"{their_seconds / seconds:.1f}"]
        print("|", " | ".join([name, f"{len(own):,}", *cells]), "|", flush=True)


def _late_fusion(code):
    """The authors' function, made to follow their paper: it never clears a sum, and so stops early."""
    (path,) = Path(code).rglob("multikernelLatefusionAlignmentclustering4.m")
    text = path.read_text("latin-1").replace("while flag", "while flag\nRpHpwp = zeros(num, k);")
    return {path.stem: text.replace("1e-6", "1e-9").replace("maxIter = 100", "maxIter = 1000")}


def octave(folder, code):
    print("| Set |", " | ".join(AUTHORS), "|\n" + "|---" * 4 + "|")
    for name in SETS[:-1]:
        (views, k), cells = load(folder, name), []
        for method, script in AUTHORS.items():
            with tempfile.TemporaryDirectory() as scratch:
                savemat(
                    file := f"{scratch}/io.mat", {"K": np.dstack([X @ X.T for X in views]), "k": float(k)}
                )
                for function, text in (_FUNCTIONS | _late_fusion(code)).items():
                    Path(scratch, f"{function}.m").write_text(text)
                steps = (
                    f"addpath('{scratch}', genpath('{code}')); load {file}; {_START} {script} save -v7 "
                    f"{file} H"
                )
                subprocess.run(["octave", "--eval", " ".join(steps.split())], check=True, capture_output=True)
                theirs = KMeans(k, n_init=50, random_state=0).fit_predict(normalize(loadmat(file)["H"]))
            cells.append(f"{adjusted_rand_score(ours(method, views, k), theirs):.2f}")
        print("|", " | ".join([name, *cells]), "|", flush=True)


if __name__ == "__main__":
    if sys.argv[1:2] not in (["python"], ["octave"]):
        sys.exit(__doc__)
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        {"python": python, "octave": octave}[sys.argv[1]](*sys.argv[2:])
