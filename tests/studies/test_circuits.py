"""Weights, shapes and attributions, on the real test weights."""

import shutil

import numpy as np
import pytest
import tiny
import torch
from circuits_support import INPUTS, LUCENT, READERS, SHAPE_MEANS, cats_and_cars, every_module
from safetensors.torch import load_file, save_file
from support import column, command, rows, shell, shell_error
from torch.nn import functional

import actdb
from actdb import UserError
from actdb.ingest.explain import tasks
from actdb.ingest.parts import Parts
from actdb.studies.shapes import draw_shape

UNITS = {245: ("1x1", 0), 350: ("3x3", 256), 600: ("5x5", 576), 831: ("pool_reduce", 704)}  # Branch, first channel.


@pytest.fixture(scope="module")
def bare(shared, weights, tmp_path_factory):
    folder = tmp_path_factory.mktemp("circuits")
    labels = cats_and_cars(shared, folder / "photos")
    actdb.ingest_images(folder / "photos", labels=labels, model=LUCENT, weights=weights, db=folder / "bare.duckdb")
    return folder / "bare.duckdb"


@pytest.fixture(scope="module")
def db(bare):
    db = shutil.copyfile(bare, bare.with_name("whole.duckdb"))
    actdb.ingest_weights(db=db)
    actdb.ingest_shapes(db=db)
    actdb.ingest_attributions([f"4e:{channel}" for channel in UNITS], db=db)
    return db


@pytest.fixture(scope="module")
def one_pass(bare, weights):
    photo = min((bare.parent / "photos").iterdir())
    return photo.name, *every_module(weights, photo)


def no_model(patch):
    for name in ("building", "wiring"):
        patch.setattr(f"actdb.ingest.models.{name}.load", lambda model: pytest.fail("loaded a model"))
    patch.setattr("actdb.ingest.models.engine_cache.onnx_run", lambda graph: pytest.fail("loaded a graph"))


def test_strongest_inputs_and_readers_are_the_known_ones(db):
    for sql, known, layer, out_of, through in (
        ("FROM unit_inputs('4e:245', k := 3)", INPUTS, "mixed4d", 528, "direct"),
        ("FROM unit_readers('4e:245', k := 3, branch := '1x1')", READERS, "mixed5a", 256, "stride-2 max pool"),
    ):
        found = shell(db, sql)
        assert [(row["channel"], row["rank"], round(row["weight"], 3)) for row in found] == known
        assert {(row["layer"], row["out_of"], row["through"]) for row in found} == {(layer, out_of, through)}


def test_connections_rebuild_every_convolution_of_the_network(db, weights, one_pass):
    """Doing to a source just what `through` says, then applying the kernels, must give the target."""
    _, network, seen = one_pass
    tensors = load_file(weights)
    targets = rows(
        db,
        """SELECT target_layer, branch, source_layer, through, target_channel, list(kernel ORDER BY source_channel) AS k
        FROM connections JOIN (
            SELECT target_layer, max(target_channel) AS target_channel FROM connections GROUP BY target_layer, branch
        ) USING (target_layer, target_channel) GROUP BY ALL""",
    )
    assert len(targets) == 3 + 9 * 6
    for row in targets:
        source, layer = row["source_layer"], row["target_layer"]
        x = seen["conv2d0"][0] if source == "input" else seen[source][1].relu()
        steps = {
            "direct": lambda x: x,
            "stride-2 max pool": lambda x: functional.max_pool2d(x, 3, 2, ceil_mode=True),
            "3x3 max pool": lambda x: functional.max_pool2d(x, 3, 1, 1),
            "response norm": network.norm0.forward,
        }
        for step in row["through"].split(", "):
            x = steps[step](x)
        side = round(len(row["k"][0]) ** 0.5)
        name = "_".join(filter(None, [layer.partition(".")[0], row["branch"]]))
        window = {"stride": 2} if source == "input" else {"padding": side // 2}
        kernel, bias = torch.tensor(row["k"]).view(1, -1, side, side), tensors[f"{name}_pre_relu_conv.bias"][-1:]
        made = functional.conv2d(x, kernel, bias, **window)[0, 0]
        torch.testing.assert_close(made, seen[layer][1][0, row["target_channel"]], rtol=1e-4, atol=0.02)


def test_a_bottleneck_is_walked_not_skipped(db, weights):
    tensors = load_file(weights)
    second = tensors["mixed4e_3x3_pre_relu_conv.weight"][350 - 256]
    first = tensors["mixed4e_3x3_bottleneck_pre_relu_conv.weight"][:, :, 0, 0]
    inputs = rows(db, "unit_inputs", unit="4e:350", k=None, sign="any")
    assert {row["layer"] for row in inputs} == {"mixed4e.3x3_bottleneck"}
    assert [row["channel"] for row in inputs] == second.flatten(1).norm(dim=1).argsort(descending=True).tolist()
    assert inputs == rows(db, "unit_inputs", unit="4E.3x3:94", k=None, sign="any")

    neck = inputs[0]["channel"]
    behind = rows(db, "unit_inputs", unit=f"{inputs[0]['layer']}:{neck}", k=1, sign="negative")[0]
    assert (behind["layer"], behind["channel"], behind["rank"]) == ("mixed4d", first[neck].argmin(), 528)
    ahead = rows(db, "unit_readers", unit=f"4e.3x3_bottleneck:{neck}", k=None)
    assert next(row["weight"] for row in ahead if row["channel"] == 350) == inputs[0]["weight"]

    products = first * second.sum((1, 2))[:, None]
    best = rows(db, "bottleneck_paths", unit="4e:350", k=1)[0]
    assert (best["bottleneck_channel"], best["channel"]) == divmod(int(products.argmax()), 528)
    assert best["product"] == pytest.approx(float(products.max()), rel=1e-5)
    assert rows(db, "bottleneck_paths", unit="4e:245") == []


@pytest.mark.parametrize(
    ("sql", "message"),
    [
        ("unit_inputs('4f:1')", "Unknown layer in 4f:1. Nearest: mixed4"),
        ("unit_inputs('4e.5x5_bottleneck:32')", "channels 0 to 31"),
        ("unit_readers('4e:1', branch := '7x7')", "branch is one of"),
        ("unit_readers('4e:1', sign := 'up')", "sign is one of"),
        ("unit_inputs('4e:1', scan := 'x')", "Unknown scan"),
        ("weighted_inputs('4e:1')", "actdb ingest attributions --unit 4e:1"),
        ("weighted_inputs('4e:245', containing := ['cats'])", "Nearest: cat"),
        ("compare_inputs('4e:245', ['cat'], [])", "each need a category"),
        ("probe_responses('4e:245', probe := 'boats')", "one of: inceptionv1-lucent-shapes, shapes"),
        ("probe_responses('4e:832')", "Unknown channel"),
    ],
)
def test_wrong_names_are_errors_in_the_shell(db, sql, message):
    assert message in shell_error(db, f"FROM {sql}")


def test_a_query_names_the_ingest_that_it_needs(bare):
    assert "actdb ingest weights" in shell_error(bare, "FROM unit_readers('4e:245')")
    assert "actdb ingest shapes" in shell_error(bare, "FROM probe_responses('4e:245')")


def test_weights_serve_a_models_scans_and_go_with_the_last(db, tmp_path):
    db = shutil.copyfile(db, tmp_path / "copy.duckdb")
    actdb.set_note("4d:474", "whiskers", db=db)
    command("drop", "scan", f"{LUCENT}-photos", "--yes", "--db", db)
    assert [(row["channel"], row["note"]) for row in rows(db, "unit_inputs", unit="4e:245", k=1)] == [(474, "whiskers")]
    assert column(db, "SELECT count(*) FROM _actdb_store.attributions") == [0]
    command("drop", "dataset", "shapes", "--yes", "--db", db)
    assert column(db, "SELECT count(*) FROM _actdb_store.weights") == [0]


def test_moved_weights_are_asked_for_and_checked(bare, weights, tmp_path):
    db, moving = tmp_path / "moved.duckdb", shutil.copyfile(weights, tmp_path / "w.safetensors")
    actdb.ingest_images(sorted((bare.parent / "photos").iterdir())[:1], model=LUCENT, weights=moving, db=db)
    moving.unlink()
    assert "--weights" in command("ingest", "weights", "--db", db, expect=1).stderr
    tensors = load_file(weights)
    tensors["mixed5b_1x1_pre_relu_conv.bias"] += 1
    save_file(tensors, moving)
    for ingest in (actdb.ingest_weights, actdb.ingest_shapes, lambda db: actdb.ingest_attributions("4e:1", db=db)):
        with pytest.raises(UserError, match="not the model and weights"):
            ingest(db=db)
    assert actdb.ingest_weights(weights=weights, db=db) == column(db, "SELECT count(*) FROM connections")[0]


def test_a_second_run_changes_nothing_and_loads_no_model(db, monkeypatch):
    no_model(monkeypatch)
    before = db.stat().st_mtime_ns
    actdb.ingest_weights(db=db)
    assert actdb.ingest_shapes(db=db).scanned == 0
    assert actdb.ingest_attributions("4e:245,4e:831", db=db).added == {"mixed4e:245": 0, "mixed4e:831": 0}
    assert db.stat().st_mtime_ns == before
    assert [path.name for path in db.parent.iterdir() if path.is_dir()] == ["photos"]


def test_shapes_give_the_known_means_and_their_percentiles(db):
    photos = rows(db, "SELECT max_value, min_value FROM activations WHERE channel = 245 AND scan LIKE '%photos'")
    found = shell(db, "FROM probe_responses('4e:245')")
    assert {row["category"]: row["images"] for row in found} == dict.fromkeys(SHAPE_MEANS, 16)
    for row in found:
        assert (row["mean_max"], row["mean_min"]) == pytest.approx(SHAPE_MEANS[row["category"]], abs=0.06)
        for pole in ("max", "min"):
            below = [photo[f"{pole}_value"] < row[f"mean_{pole}"] for photo in photos]
            assert row[f"{pole}_percentile"] == pytest.approx(100 * np.mean(below))
    assert set(column(db, "SELECT scan FROM top_images('4e:245')")) == {f"{LUCENT}-photos"}


def test_shapes_turn_anticlockwise():
    for shape in ("V", "triangle", "X", "square"):
        for degrees in (45, 90):
            drawn, turned = draw_shape(shape, 120, 12, "black", degrees), draw_shape(shape, 120, 12, "black")
            ours, theirs = (np.asarray(p)[..., 0] == 0 for p in (drawn, turned.rotate(degrees, fillcolor="white")))
            assert (ours & theirs).sum() > 0.75 * (ours | theirs).sum()


def test_any_model_takes_shapes_and_any_labelled_folder_is_a_probe(tmp_path, monkeypatch):
    monkeypatch.setenv("ACTDB_CACHE", str(tmp_path / "cache"))
    db = tmp_path / "tiny.duckdb"
    tiny.scan(tiny.noise_folder(tmp_path / "noise", range(8)), db)
    unit = f"{column(db, 'SELECT layer FROM layers')[0]}:1"
    with pytest.raises(UserError, match="only for InceptionV1"):
        actdb.ingest_weights(db=db)
    for refused in (actdb.ingest_shapes, lambda db: actdb.ingest_attributions(unit, db=db)):
        with pytest.raises(UserError, match="--model"):
            refused(db=db)
    model = tiny.make()
    assert actdb.ingest_shapes(rotations=2, model=model, db=db).images == 16 * (4 * 2 + 3)
    counts = {row["category"]: row["images"] for row in rows(db, "probe_responses", unit=unit)}
    assert (counts["V"], counts["V at 180°"], counts["O"]) == (32, 16, 16)

    shutil.rmtree(tmp_path / "cache")
    sheet = actdb.open(db).sheet(
        "top_images", {"unit": unit, "scan": column(db, "SELECT scan FROM scans WHERE is_probe")[0]}
    )
    assert (np.asarray(sheet) == 128).all(2).mean() > 0.2
    assert actdb.ingest_shapes(rotations=2, model=model, db=db).scanned == 0

    (tmp_path / "pointed").mkdir()
    for name, seeds in (("bows", [20, 21]), ("gables", [22])):
        tiny.noise_folder(tmp_path / "pointed" / name, seeds)
    tiny.scan(tmp_path / "pointed", db, labels=tmp_path / "pointed", probe=True)
    with pytest.raises(UserError, match="Say which probe"):
        rows(db, "probe_responses", unit=unit)
    found = rows(db, "probe_responses", unit=unit, probe="pointed")
    assert {(row["category"], row["images"], row["photographs"]) for row in found} == {("bows", 2, 8), ("gables", 1, 8)}


def worst_sum(db):
    """How many peaks have attributions, and how far the worst sum is from the stored value."""
    sql = """SELECT count(*) AS peaks, max(abs(total - CASE pole WHEN 'max' THEN max_value ELSE min_value END)) AS worst
    FROM (
        SELECT scan, layer, channel, image_key, pole, sum(contribution) + min(bias) AS total
        FROM attributions GROUP BY ALL
    )
    JOIN activations USING (scan, layer, channel, image_key)"""
    return tuple(rows(db, sql)[0].values())


def test_attributions_and_bias_sum_to_the_stored_peaks(db):
    assert worst_sum(db) == (len(UNITS) * 18 * 2, pytest.approx(0, abs=0.01))


def test_each_attribution_is_that_channel_convolved_alone(db, one_pass):
    file_name, network, seen = one_pass
    for channel, (branch, first) in UNITS.items():
        conv, x = network.mixed4e[branch], seen[f"mixed4e.{branch}"][0]
        kernels = conv.weight[channel - first, :, None].detach()
        alone = functional.conv2d(x, kernels, padding=conv.padding, groups=len(kernels))[0].flatten(1)
        for pole, cell in (("max", alone.sum(0).argmax()), ("min", alone.sum(0).argmin())):
            stored = np.zeros(len(kernels))
            sql = "FROM attributions WHERE channel = $c AND pole = $p AND file_name = $f"
            for row in rows(db, sql, c=channel, p=pole, f=file_name):
                stored[row["source_channel"]] = row["contribution"]
            np.testing.assert_allclose(stored, alone[:, cell], atol=0.01)


def test_attributions_hold_behind_strides_pools_and_norms(bare, weights, tmp_path):
    db, layers = tmp_path / "early.duckdb", ["conv2d0", "conv2d1", "mixed3a", "mixed3a.5x5_bottleneck", "norm0"]
    actdb.ingest_images(sorted((bare.parent / "photos").iterdir())[:2], weights=weights, layers=layers, db=db)
    actdb.ingest_attributions(["conv2d0:3", "conv2d1:3", "3a:3", "3a:255", "mixed3a.5x5_bottleneck:3"], db=db)
    assert worst_sum(db) == (5 * 2 * 2, pytest.approx(0, abs=0.01))
    with pytest.raises(UserError, match="no convolution"):
        actdb.ingest_attributions("norm0:3", db=db)


def mean_inputs(db, pole, strongest=None, **filters):
    keys = [row["image_key"] for row in rows(db, "top_images", unit="4e:245", pole=pole, k=strongest, **filters)]
    total = np.zeros(528)
    for row in rows(db, "FROM attributions WHERE channel = 245 AND pole = $pole", pole=pole):
        total[row["source_channel"]] += row["contribution"] * (row["image_key"] in keys)
    return total / len(keys)


@pytest.mark.parametrize(
    ("pole", "filters"),
    [("max", {}), ("min", {"excluding": ["car"]}), ("max", {"containing": ["cat"], "strongest": 3})],
)
def test_weighted_inputs_are_means_over_the_chosen_images(db, pole, filters):
    expected, found = (
        mean_inputs(db, pole, **filters),
        rows(db, "weighted_inputs", unit="4e:245", k=None, pole=pole, **filters),
    )
    assert [row["channel"] for row in found] == list(np.argsort(expected * (-1 if pole == "max" else 1), kind="stable"))
    assert [row["mean_contribution"] for row in found] == pytest.approx([expected[row["channel"]] for row in found])
    assert next(row["weight_rank"] for row in found if row["channel"] == 489) == 2


def test_two_groups_inputs_are_compared(db):
    cats, cars = (mean_inputs(db, "max", 4, containing=[name]) for name in ("cat", "car"))
    for row in shell(db, "FROM compare_inputs('4e:245', ['cat'], ['Car'], strongest := 4)"):
        assert (row["first_mean"], row["second_mean"]) == pytest.approx((cats[row["channel"]], cars[row["channel"]]))
        assert (row["first_rank"], row["second_images"]) == ((cats > cats[row["channel"]]).sum() + 1, 4)
    assert row["cosine"] == pytest.approx(cats @ cars / np.linalg.norm(cats) / np.linalg.norm(cars))


def test_attributions_resume_follow_the_scan_and_refuse_changed_files(bare, weights, tmp_path, monkeypatch, capsys):
    db, folder = tmp_path / "growing.duckdb", shutil.copytree(bare.parent / "photos", tmp_path / "photos")
    photos, units = sorted(folder.iterdir()), [f"4e:{channel}" for channel in UNITS]
    late = photos[0].rename(tmp_path / "late.jpg")
    actdb.ingest_images(folder, model=LUCENT, weights=weights, db=db)
    photos[1].unlink()
    shutil.copyfile(late, photos[2])

    def interrupted(*arguments, save=Parts.save):
        save(*arguments)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("actdb.ingest.explain.attributions.FIRST_SHARD", 4)
        patch.setattr(Parts, "save", interrupted)
        actdb.ingest_attributions(units, db=db)
    done = actdb.ingest_attributions(units, db=db)
    assert "resuming, with 4 of 15" in (said := capsys.readouterr().err) and "Left out 2 images" in said
    assert done.left_out == {photos[1].name: "it is gone", photos[2].name: "it has changed since the scan"}
    assert [(r["images"], r["unattributed"]) for r in rows(db, "weighted_inputs", unit="4e:245", k=1)] == [(15, 2)]
    with monkeypatch.context() as patch:
        no_model(patch)
        assert actdb.ingest_attributions(units, db=db).left_out == done.left_out

    late.rename(photos[0])
    actdb.ingest_images(folder, model=LUCENT, weights=weights, db=db)
    with monkeypatch.context() as patch:  # As if the pictures were now decoded otherwise.
        patch.setattr(tasks, "read_picture", lambda *a, read=tasks.read_picture, **k: read(*a, **k) // 2)
        assert "not the stored" in actdb.ingest_attributions(units, db=db).left_out[photos[0].name]
    assert set(actdb.ingest_attributions(units, db=db).added.values()) == {2}
    assert worst_sum(db) == (len(UNITS) * 17 * 2, pytest.approx(0, abs=0.01))

    shutil.rmtree(folder)
    with pytest.raises(UserError, match="it is gone"):
        actdb.ingest_attributions("4e:1", db=db)


@pytest.mark.parametrize("spelling", ["4e.pool_reduce:127", " MIXED4E.Pool_Reduce : 127", "4E:831", "mixed4e:831"])
def test_every_spelling_of_a_unit_works_everywhere(spelling, coco_index, tmp_path):
    db = shutil.copyfile(coco_index, tmp_path / "index.duckdb")
    actdb.set_note(spelling, "pointed", db=db)
    assert rows(db, "SELECT layer, channel FROM notes") == [{"layer": "mixed4e", "channel": 831}]
    for query in ("top_images", "unit_summary", "similar_units", "objects_under_peak", "unit_categories"):
        assert rows(db, query, unit=spelling) == rows(db, query, unit="mixed4e:831")
    assert rows(db, "unit_crops", units=[spelling]) == rows(db, "top_images", unit="4e:831", k=4)
    assert actdb.remove_note(spelling, db=db) == "pointed"


def test_a_branch_is_no_layer_and_has_only_its_own_channels(coco_index, tmp_path):
    assert "only a branch" in shell_error(coco_index, "FROM describe_units('4e.3x3')")
    assert "channels 0 to 127" in shell_error(coco_index, "FROM top_images('4e.pool_reduce:128')")
    db = shutil.copyfile(coco_index, tmp_path / "index.duckdb")
    actdb.set_note("3a.3x3:1", "not scanned", db=db)
    assert actdb.get_note("mixed3a:65", db=db) == "not scanned"
