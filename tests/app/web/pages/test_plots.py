"""What the plots draw, checked against the rows and the detector."""

from xml.etree import ElementTree

import numpy as np
import pytest
from scipy.stats import norm

import gmm
from app.web.pages import plots
from app.web.pages.presenter import Presenter
from tests.support.data import faithful, two_blobs
from tests.support.fleet import HOSTS, fleet, usual_load

RNG = np.random.default_rng(0)
BLOBS = two_blobs()
AMOUNTS = np.column_stack([RNG.lognormal(3, 1.2, 2000), RNG.normal(size=2000)])
KINDS = gmm.Schema(("kind", "$x^$", "<b>\x01"), {"kind": ("=1+1", "$y^$")})
MIXED = np.column_stack([BLOBS[:, 0] > 6, BLOBS])

MODELS = {
    "one column": (BLOBS[:, :1], {}),
    "one row": (BLOBS[:1], {}),
    "a constant column": (np.column_stack([np.full(400, 5.0), BLOBS]), {}),
    "transformed": (AMOUNTS, {"covariance_type": "tied"}),
    "only categories": (MIXED[:, :1], {"schema": gmm.Schema(("kind",), KINDS.levels)}),
    "a point mass": (np.where(BLOBS < 7, 0, BLOBS), {"covariance_type": "diag"}),
    "a wild value": (np.vstack([BLOBS, [1e300, 0]]), {"covariance_type": "spherical"}),
    "large and small units": (BLOBS * [1, 1e-12] + [1.7e9, 0], {"criterion": "heldout"}),
    "a rate past the data": (BLOBS, {"false_alarm_rate": 1e-12}),
    "a rate near one": (BLOBS, {"false_alarm_rate": 0.999}),
}


def presenter_of(rows, **options):
    return Presenter(gmm.Detector.fit(rows, **options))


def svg_of(presenter, kind, *positions):
    return plots.to_svg(plots.of_model(presenter, kind, *positions))


def texts(svg):
    return {node.text for node in ElementTree.fromstring(svg).findall(".//{*}text")}


def line(axes, label):
    return next(line for line in axes.lines if line.get_label() == label).get_data()


@pytest.mark.parametrize("name", MODELS)
def test_every_plot_of_an_awkward_model_is_drawn(name):
    rows, options = MODELS[name]
    presenter = presenter_of(rows, **options)
    for feature in presenter.features:
        assert any(feature.name in t for t in texts(svg_of(presenter, "feature", feature.position)))
    for kind in ["trace", "criterion", "density"] + ["boundary"] * bool(presenter.pair(None, None)):
        assert texts(svg_of(presenter, kind))


def test_names_stay_text():
    presenter = presenter_of(MIXED, schema=KINDS)
    assert {"=1+1", "$y^$"} <= texts(svg_of(presenter, "feature", 0))
    assert {"$x^$", "<b> "} <= texts(svg_of(presenter, "boundary"))


@pytest.mark.parametrize("rows", [faithful(), AMOUNTS], ids=["plain", "transformed"])
def test_the_boundary_of_two_features_is_where_flags_begin(rows):
    presenter = presenter_of(rows)
    edge = plots.of_model(presenter, "boundary").collections[-1].get_paths()[0].vertices
    # The p-values have kinks, so the line is judged by place: flags change within a pixel of it.
    pixel = np.ptp(edge, axis=0) / 250
    around = [edge + pixel * step for step in ([1, 0], [-1, 0], [0, 1], [0, -1])]
    detector, both = presenter.detector, np.arange(2)
    flags = [detector.score(detector.transforms.backward(x, both)).is_anomaly for x in around]
    assert (np.any(flags, axis=0) & ~np.all(flags, axis=0)).all()


def test_the_boundary_in_a_plane_leaves_out_the_false_alarm_rate():
    presenter = presenter_of(RNG.normal(size=(1000, 5)), n_components=1, false_alarm_rate=0.05)
    edge = plots.of_model(presenter, "boundary", 3, 1).collections[-1].get_paths()[0].vertices
    mixture, both = presenter.detector.mixture, [3, 1]
    centred = edge - mixture.means[0, both]
    precision = np.linalg.inv(mixture.covariances[0][np.ix_(both, both)])
    outside = np.exp(-((centred @ precision) * centred).sum(axis=1) / 2)
    assert outside == pytest.approx(0.05, rel=0.1)


def test_the_default_plane_is_the_one_that_parts_the_components():
    rows = np.column_stack([RNG.normal(size=400), BLOBS[:, 0], np.ones(400), BLOBS[:, 1]])
    assert [feature.position for feature in presenter_of(rows).pair(None, None)] == [1, 3]


def test_a_numeric_feature_after_a_category_shows_its_own_density():
    presenter = presenter_of(MIXED * [1, 1, 100], schema=KINDS)
    mixture, axes = presenter.detector.mixture, plots.of_model(presenter, "feature", 2)
    x, density = line(axes, "mixture")
    parts = norm.pdf(x[:, None], mixture.means[:, 1], np.sqrt(mixture.variances[:, 1]))
    assert density == pytest.approx(parts @ mixture.weights)
    assert np.trapezoid(*line(axes, "kernel estimate")[::-1]) == pytest.approx(1, abs=0.05)


def test_a_transformed_feature_has_the_rows_histogram_and_their_units():
    presenter = presenter_of(AMOUNTS)
    feature, axes = presenter.features[0], plots.of_model(presenter, "feature", 0)
    assert feature.is_transformed
    heights, edges, _ = axes.patches[0].get_data()
    counts = np.histogram(AMOUNTS[:, 0], feature.backward(edges))[0]
    assert heights * np.diff(edges) == pytest.approx(counts / len(AMOUNTS), abs=0.01)
    labels = [float(label.get_text().replace(",", "")) for label in axes.get_xticklabels()]
    assert labels == pytest.approx(feature.backward(axes.get_xticks()))


def test_a_category_shows_its_levels_shares():
    axes = plots.of_model(presenter_of(MIXED, schema=KINDS), "feature", 0)
    share = MIXED[:, 0].mean()
    assert [bar.get_width() for bar in axes.containers[0]] == pytest.approx([1 - share, share])
    assert line(axes, "mixture")[0] == pytest.approx([1 - share, share], abs=0.02)


def test_a_cycle_is_that_of_the_chosen_entity():
    detector = gmm.Detector.fit(
        fleet(), time_column="at", entity_column="host", timezone="Europe/Paris"
    )
    for host, level in HOSTS.items():
        hours, expected = line(plots.of_model(Presenter(detector, host), "cycle", 0), "expected")
        assert expected == pytest.approx(usual_load(level, np.array(hours)), abs=2)
    assert Presenter(detector, "unseen").cycles == detector.cycles()


def test_the_flagged_log_densities_add_up_to_about_the_false_alarm_rate():
    presenter = presenter_of(two_blobs(2000), false_alarm_rate=0.05)
    everything, flagged = (bars.get_data() for bars in plots.of_model(presenter, "density").patches)
    assert everything.values.sum() == pytest.approx(1)
    assert flagged.values.sum() == pytest.approx(0.05, abs=0.015)
    counts = np.histogram(presenter.detector.score(BLOBS).log_density, everything.edges)[0]
    assert everything.values.cumsum() == pytest.approx(counts.cumsum() / len(BLOBS), abs=0.08)
