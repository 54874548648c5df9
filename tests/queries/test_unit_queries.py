"""The saved queries about units, against slow and literal versions."""

import json
from collections import Counter

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score
from support import command, shell, shell_error
from units_support import CAT_AND_CAR, CHANNELS, CONSTANT, COPY_OF_0, DEAD, RARE, RIGHT_EDGE, SUPERCATEGORIES, World

import actdb

CATEGORIES = [*SUPERCATEGORIES, "kite", "yak", "zither"]
both_poles = pytest.mark.parametrize("pole", ["max", "min"])


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    world = World(tmp_path_factory.mktemp("world"))
    actdb.set_note("conv:0", "pointed", db=world.db)
    return world


def auroc(world, channel, pole, categories, among=True):
    known = world.knows(*categories) & among
    return roc_auc_score(world.has(*categories)[known], world.strengths(pole)[channel, known])


def has_support(world, category, among=True):
    known, has = world.knows(category) & among, world.has(category)
    return min((known & has).sum(), (known & ~has).sum()) >= 10


def test_label_shares_match_the_reference(shared, coco_index):
    reference = json.loads((shared / "reference" / "unit_831.json").read_text())["label_shares"]
    rows = shell(coco_index, "FROM label_shares('4e:831', ['cat', 'car/truck/bus', 'dog'], k := [20, 50, 200])")
    found = {(str(row["k"]), row["label"].removesuffix(" of these")): row["share"] for row in rows}
    assert found == {(k, label): share for k, shares in reference.items() for label, share in shares.items()}
    assert rows[0]["base_rate"] == 92 / 600


def test_sql_alone_finds_cat_and_vehicle_units(coco_index):
    found = shell(coco_index, "SELECT channel FROM mixed_units('4e', 'cat', 'car/truck/bus', k := 10)")
    assert {245, 831} <= {row["channel"] for row in found}


def test_unit_summary(world):
    (row,) = world.ask("unit_summary", unit="conv:1")
    maxima, minima = world.values["max"][1], world.values["min"][1]
    assert [row[name] for name in ("median_max", "p99_max", "top", "median_min", "p01_min", "bottom")] == pytest.approx(
        [*np.percentile(maxima, [50, 99, 100]), *np.percentile(minima, [50, 1, 0])], rel=1e-5
    )
    assert (row["images"], row["firing_share"]) == (240, pytest.approx((maxima > 0).mean()))


@both_poles
def test_label_shares_count_only_images_known_for_each_group(world, pole):
    groups = {"CAT": ["Cat"], "car / bus": ["car", "bus"], "tv/monitor": ["tv/monitor"], "kite,yak": ["kite", "yak"]}
    rows = world.ask("label_shares", unit="conv:0", groups=list(groups), k=[500, 7], pole=pole)
    groups["none of these"] = [name for names in groups.values() for name in names]
    assert [(row["k"], row["label"]) for row in rows] == [(k, label) for k in (7, 500) for label in groups]
    for row in rows:
        names = groups[row["label"]]
        members = world.has(*names) ^ (row["label"] == "none of these")
        ranked = members[world.ranking(0, pole, world.knows(*names))]
        top = ranked[: row["k"]]
        assert (row["images"], row["top_images"], row["checked_images"]) == (top.sum(), len(top), len(ranked))
        assert (row["share"], row["base_rate"]) == pytest.approx((top.mean(), ranked.mean()))


@pytest.mark.parametrize("excluding", [[], ["Cat", "kite"]])
def test_common_labels(world, excluding):
    passing = world.knows(*excluding) & ~world.has(*excluding) & [bool(checked) for checked in world.checked]
    top = world.ranking(0, "max", passing)[:30]
    counts = Counter(name for place in top for name in world.present[place])
    rows = world.ask("common_labels", unit="conv:0", k=30, n=5, excluding=excluding)
    assert [(r["category"], r["images"]) for r in rows] == sorted(counts.items(), key=lambda c: (-c[1], c[0]))[:5]
    for row in rows:
        has, known = world.has(row["category"]), world.knows(row["category"])
        assert row["share"] == pytest.approx(has[top].sum() / known[top].sum())
        assert row["base_rate"] == pytest.approx(has[passing & known].mean())


@both_poles
@pytest.mark.parametrize("group", [["Cat"], ["kite"], ["car", "yak"]])
def test_category_units_agree_with_scikit_learn(world, pole, group):
    rows = world.ask("category_units", layer="conv", category="/".join(group), pole=pole, k=None)
    expected = {channel: auroc(world, channel, pole, group) for channel in range(CHANNELS)}
    assert {row["channel"]: row["auroc"] for row in rows} == pytest.approx(expected, abs=1e-12)
    assert [row["channel"] for row in rows] == sorted(expected, key=lambda c: (-round(expected[c], 10), c))
    has = world.has(*group)
    assert (rows[0]["images_with"], rows[0]["images_without"]) == (has.sum(), (world.knows(*group) & ~has).sum())


@pytest.mark.parametrize("channel", [0, 2, CONSTANT])
def test_unit_categories_agree_with_scikit_learn(world, channel):
    rows = world.ask("unit_categories", unit=f"conv:{channel}", k=None)
    supported = [name for name in CATEGORIES if has_support(world, name)]
    assert "zither" not in supported
    poles = ["min"] if channel == CONSTANT else ["max", "min"]  # Where all images tie, no category is preferred.
    expected = {(pole, name): auroc(world, channel, pole, [name]) for pole in poles for name in supported}
    assert {(row["pole"], row["category"]): row["auroc"] for row in rows} == pytest.approx(expected, abs=1e-12)
    assert len(world.ask("unit_categories", unit=f"conv:{channel}", pole="min", min_images=1)) == len(CATEGORIES)


@both_poles
@pytest.mark.parametrize("second", [["car", "bus"], ["kite"]])
def test_mixed_units_set_each_group_alone_against_neither(world, pole, second):
    rows = world.ask("mixed_units", layer="conv", first_group="cat", second_group="/".join(second), pole=pole)
    assert len(rows) == CHANNELS
    for row in rows:
        expected = [
            auroc(world, row["channel"], pole, one, world.knows(*other) & ~world.has(*other))
            for one, other in ((["Cat"], second), (second, ["Cat"]))
        ]
        assert [row["first_auroc"], row["second_auroc"]] == pytest.approx(expected, abs=1e-12)
        assert row["mixed_selectivity"] == pytest.approx(min(expected))
    if (pole, second) == ("max", ["car", "bus"]):
        assert rows[0]["channel"] == CAT_AND_CAR


def test_describe_units(world):
    def ordered(channel, pole, names, among=True):
        found = {n: auroc(world, channel, pole, [n], among) for n in names if has_support(world, n, among)}
        return sorted(found.items(), key=lambda item: (-round(item[1], 10), item[0]))

    rows = world.ask("describe_units", layer="conv")
    assert [row["channel"] for row in rows] == list(range(CHANNELS))
    borders = {row["channel"]: row["border_share"] for row in world.ask("border_units", layer="conv")}
    for channel, row in enumerate(rows):
        assert row["is_dead"] == (channel in (DEAD, CONSTANT))
        if channel == CONSTANT:
            assert row["best_categories"] == [] and row["selectivity"] is None, "where all tie, none is best"
            continue
        best = ordered(channel, "max", CATEGORIES)
        assert (row["best_categories"], row["selectivity"]) == ([n for n, _ in best[:3]], pytest.approx(best[0][1]))
        first = row["best_category"]
        others = [n for n in CATEGORIES if SUPERCATEGORIES.get(n, n) != SUPERCATEGORIES.get(first, first)]
        second, its_auroc = ordered(channel, "max", others, ~world.has(first))[0]
        assert (row["second_category"], row["mixed_selectivity"]) == (second, pytest.approx(min(its_auroc, best[0][1])))
        assert (row["min_category"], row["min_selectivity"]) == pytest.approx(ordered(channel, "min", CATEGORIES)[0])
        (summary,) = world.ask("unit_summary", unit=f"conv:{channel}")
        for name in ("images", "median_max", "p99_max", "top", "bottom", "firing_share"):
            assert row[name] == pytest.approx(summary[name], rel=1e-5)
        assert row["border_share"] == pytest.approx(borders[channel])
    assert max(rows, key=lambda row: row["mixed_selectivity"] or 0)["channel"] == CAT_AND_CAR


def test_dead_units(world):
    def reasons(**params):
        return {row["channel"]: row["reason"] for row in world.ask("dead_units", layer="conv", **params)}

    assert reasons() == {DEAD: "never fires", CONSTANT: "constant"}
    assert reasons(max_share=0.01) == reasons() | {RARE: "rarely fires"}
    assert reasons(threshold=7)[RARE] == "never fires"


def test_duplicate_units(world):
    (row,) = world.ask("duplicate_units", layer="conv")
    assert (row["channel"], row["other_channel"], row["correlation"]) == (0, COPY_OF_0, 1)


@both_poles
def test_border_units(world, pole):
    rows = world.ask("border_units", layer="conv", pole=pole)
    outer = np.isin(world.cells[f"{pole}_row"], [0, 13]) | np.isin(world.cells[f"{pole}_col"], [0, 13])
    has_peak = world.values["max"] > world.values["min"]
    expected = {channel: outer[channel, has_peak[channel]].mean() for channel in range(CHANNELS)}
    assert {row["channel"]: row["border_share"] for row in rows} == pytest.approx(expected)
    assert rows[0]["chance_share"] == pytest.approx(52 / 196)
    if pole == "max":
        assert (rows[0]["channel"], rows[0]["side"], rows[0]["side_share"]) == (RIGHT_EDGE, "right", 1)


@both_poles
def test_quantile_samples_are_the_images_ranked_nearest(world, pole):
    ranked = [world.names[place] for place in world.ranking(0, pole, world.knows("dog") & ~world.has("dog"))]
    rows = world.ask("quantile_samples", unit="conv:0", quantiles=[0, 0.75, 1], k=3, pole=pole, excluding=["dog"])
    middle = int((len(ranked) - 1) / 4 + 0.5)
    assert [row["file_name"] for row in rows] == ranked[:3] + ranked[middle - 1 : middle + 2] + ranked[-3:]
    assert [row["quantile"] for row in rows] == [1] * 3 + [0.75] * 3 + [0] * 3
    assert len(world.ask("quantile_samples", unit="conv:0", quantiles=[0.5], k=10**12)) == 240


@both_poles
def test_value_histogram_agrees_with_numpy(world, pole):
    values = world.values[pole][1].astype(float)
    edges = np.histogram_bin_edges(values, 12)
    members = {"cat": world.has("Cat"), "kite": world.has("kite")}
    members["none of these"] = world.knows("Cat", "kite") & ~world.has("Cat", "kite")
    members["unknown"] = ~np.any(list(members.values()), axis=0)
    for groups, labelled in ((["cat", "kite"], members), ([], {"all images": np.full(240, True)})):
        rows = world.ask("value_histogram", unit="conv:1", groups=groups, bins=12, pole=pole)
        expected = [(label, n) for label, mask in labelled.items() for n in np.histogram(values[mask], edges)[0]]
        assert [(row["label"], row["images"]) for row in rows] == expected
        assert [row["bin_low"] for row in rows[:12]] == pytest.approx(edges[:-1])
        assert sum(row["share"] for row in rows) == pytest.approx(len(labelled))
    assert [row["images"] for row in world.ask("value_histogram", unit=f"conv:{CONSTANT}", bins=2)] == [240, 0]


def test_a_histogram_is_drawn_with_a_panel_for_each_label(world):
    index = actdb.open(world.db)
    one, three = (index.sheet("value_histogram", {"unit": "conv:1", "groups": g}) for g in ([], ["cat", "dog"]))
    assert three.height > 1.8 * one.height
    assert {(31, 111, 178), (196, 98, 10)} <= {colour for _, colour in three.getcolors(10**6)}
    with pytest.raises(actdb.UserError, match="bin_low below bin_high"):
        index.sheet("SELECT 1 AS bin_low, NULL AS bin_high, 3 AS images")


@both_poles
def test_similar_units_agree_with_numpy(world, pole):
    others = [channel for channel in range(1, CHANNELS) if np.ptp(world.values[pole][channel])]
    expected = {channel: np.corrcoef(world.values[pole][[0, channel]])[0, 1] for channel in others}
    rows = world.ask("similar_units", unit="conv:0", pole=pole)
    assert {row["channel"]: row["correlation"] for row in rows} == pytest.approx(expected, abs=1e-6)
    assert [row["channel"] for row in rows] == sorted(expected, key=expected.get, reverse=True)


def z_scores(world, pole, channels):
    strengths = world.strengths(pole)[channels].astype(float)
    return (strengths - strengths.mean(axis=1, keepdims=True)) / strengths.std(axis=1, keepdims=True)


@both_poles
@pytest.mark.parametrize("channels", [[], [1], [1, 2, CAT_AND_CAR]])
def test_similar_images(world, pole, channels):
    used = [channel for channel in channels or range(CHANNELS) if np.ptp(world.values[pole][channel])]
    z = z_scores(world, pole, used)
    distances = np.sqrt(((z - z[:, [5]]) ** 2).mean(axis=0))
    cosines = z[:, 5] @ z / np.linalg.norm(z, axis=0) / np.linalg.norm(z[:, 5])
    order = sorted(range(240), key=lambda n: (round(distances[n] if channels else -cosines[n], 6), world.names[n]))
    order.remove(5)
    rows = world.ask("similar_images", image=world.names[5], layer="conv", channels=channels, k=12, pole=pole)
    assert [row["file_name"] for row in rows] == [world.names[place] for place in order[:12]]
    for row, place in zip(rows, order, strict=False):
        assert (row["distance"], row["cosine"]) == pytest.approx((distances[place], cosines[place]), abs=1e-6)
        shared = np.minimum(z[:, place], z[:, 5])
        assert shared[used.index(row["channel"])] == pytest.approx(shared.max())
        assert row["peak_row"] == world.cells[f"{pole}_row"][row["channel"], place]


@both_poles
def test_image_units(world, pole):
    used = [channel for channel in range(CHANNELS) if np.ptp(world.values[pole][channel])]
    rows = world.ask("image_units", image=world.names[1], layer="conv", pole=pole)
    expected = dict(zip(used, z_scores(world, pole, used)[:, 1], strict=True))
    assert {row["channel"]: row["z_score"] for row in rows} == pytest.approx(expected)
    assert [row["z_score"] for row in rows] == pytest.approx(sorted(expected.values(), reverse=True))
    for row in rows:
        strengths = world.strengths(pole)[row["channel"]]
        assert row["image_rank"] == 1 + (strengths > strengths[1]).sum()
        assert row["peak_col"] == world.cells[f"{pole}_col"][row["channel"], 1]
    assert world.ask("image_units", image=rows[0]["image_key"], layer="conv", pole=pole) == rows


def test_results_with_peaks_are_sheets(coco_index, tmp_path):
    picture = ["image=000000001675.jpg", "layer=4e", "k=8"]
    for question in (["image_units", *picture], ["similar_images", *picture], ["quantile_samples", "unit=4e:831"]):
        assert "Drew" in command("sheet", *question, "-o", tmp_path / "sheet.jpg", "--db", coco_index).stderr


def test_every_query_shows_the_note_and_runs_in_the_shell(world):
    image = f"'{world.names[0]}', 'conv'"
    calls = [f"{name}('conv:0')" for name in ("unit_summary", "common_labels", "unit_categories", "value_histogram")]
    calls += [f"{name}('conv')" for name in ("describe_units", "duplicate_units", "border_units")]
    calls += ["quantile_samples('conv:0')", "label_shares('conv:0', ['cat'])", "category_units('conv', 'cat')"]
    calls += ["mixed_units('conv', 'cat', 'car')", "dead_units('conv', max_share := 1)", "similar_units('conv:1')"]
    calls += [f"image_units({image})", f"similar_images({image}, channels := [0])"]
    noted = [
        f"SELECT DISTINCT {n} AS n, scan, layer, note FROM {call} WHERE channel = 0" for n, call in enumerate(calls)
    ]
    rows = shell(world.db, f"FROM ({' UNION ALL '.join(noted)}) ORDER BY n")
    assert rows == [{"n": n, "scan": "scan", "layer": "conv", "note": "pointed"} for n in range(15)]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("unit_summary('conv:10')", "channels 0 to 9"),
        ("label_shares('conv:0', ['dog', 'car/buss'])", "Unknown category 'buss'. Nearest: bus"),
        ("label_shares('conv:0', ['cat/'])", "Unknown category ''"),
        ("label_shares('conv:0', [NULL])", "Unknown category"),
        ("label_shares('conv:0', [])", "Name 1 to 50 groups"),
        ("label_shares('conv:0', ['cat'], k := [0])", "each above 0"),
        ("common_labels('conv:0', excluding := ['cats'])", "Unknown category 'cats'"),
        ("category_units('conv', 'cats')", "Unknown category 'cats'"),
        ("category_units('convv', 'cat')", "Unknown layer 'convv'. Nearest: conv"),
        ("category_units('conv', 'zither')", "Too few images to judge zither"),
        ("category_units('conv', 'cat', pole := 'top')", "pole is 'max' or 'min'"),
        ("unit_categories('conv:0', scan := 'scam')", "Unknown scan 'scam'"),
        ("mixed_units('conv', 'cat', 'dgo')", "Unknown category 'dgo'"),
        ("mixed_units('conv', 'cat', 'cat')", "Too few images to judge cat apart from cat"),
        ("describe_units('4e')", "Unknown layer"),
        ("dead_units('4e')", "Unknown layer"),
        ("duplicate_units('4e')", "Unknown layer"),
        ("border_units('4e')", "Unknown layer"),
        ("quantile_samples('conv:0', quantiles := [99])", "each from 0 to 1"),
        ("quantile_samples('conv:99')", "Unknown channel"),
        ("value_histogram('conv:0', bins := 0)", "bins must be"),
        ("value_histogram('conv:0', groups := ['cats'])", "Unknown category 'cats'"),
        ("similar_units('conv:0', other_scan := 'scam')", "Unknown scan 'scam'"),
        ("similar_units('conv:0', layer := 'fc')", "Unknown layer 'fc'"),
        ("image_units('000000000007.png', 'conv')", "Nearest: 000000000007.jpg"),
        ("similar_images('nothing', 'conv')", "no image 'nothing'"),
        ("similar_images('000000000007.jpg', 'conv', channels := [10])", "channels 0 to 9"),
        (f"similar_images('000000000007.jpg', 'conv', channels := [{CONSTANT}])", "same value in every image"),
        ("similar_images('000000000007.jpg', 'conv', measure := 'near')", "measure is"),
    ],
)
def test_mistakes_are_errors_in_the_shell(world, call, message):
    assert message in shell_error(world.db, f"SELECT count(*) FROM {call}")


@pytest.mark.parametrize("pole", ["max", "min"])
@pytest.mark.parametrize(
    ("query", "groups"),
    [
        ("category_units", {"category": "kite"}),
        ("category_units", {"category": "dog"}),
        ("mixed_units", {"first_group": "cat", "second_group": "car/bus"}),
    ],
)
def test_the_best_few_units_are_the_first_of_all(query, groups, pole, world):
    """With k, most units are ruled out from counts in bins."""
    everyone = world.ask(query, layer="conv", pole=pole, k=None, **groups)
    for k in (0, 1, 2, 5, CHANNELS - 1, CHANNELS + 1):
        assert world.ask(query, layer="conv", pole=pole, k=k, **groups) == everyone[:k]
