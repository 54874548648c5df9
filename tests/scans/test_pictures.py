"""Pictures as people keep them."""

import io
import os
import shutil
import struct
import zipfile
import zlib

import numpy as np
import pytest
import tiny
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageOps
from support import column, rows

import actdb
from actdb.archives import Unreadable
from actdb.ingest.listing import list_pictures
from actdb.pictures import open_picture, upright_rgb

VALUES = """SELECT list((max_value, max_row, max_col, min_value, mean_value) ORDER BY channel)
    FROM activations GROUP BY file_name"""
TO_STORED = {
    2: "FLIP_LEFT_RIGHT",
    3: "ROTATE_180",
    4: "FLIP_TOP_BOTTOM",
    5: "TRANSPOSE",
    6: "ROTATE_90",
    7: "TRANSVERSE",
    8: "ROTATE_270",
}


def encoded(picture, kind, **options):
    file = io.BytesIO()
    picture.save(file, kind, **options)
    return file.getvalue()


def decoded(contents):
    return np.asarray(upright_rgb(open_picture(contents))[0])


def test_all_eight_orientations_in_every_lossless_format_give_equal_rows(tmp_path):
    folder, db, upright = tmp_path / "turned", tmp_path / "index.duckdb", tiny.noise_picture(1, (61, 44))
    folder.mkdir()
    for orientation in range(1, 9):
        stored = upright.transpose(Image.Transpose[TO_STORED[orientation]]) if orientation > 1 else upright
        exif = Image.Exif()
        exif[0x0112] = orientation
        for suffix in ("png", "TIFF", "WebP"):
            stored.save(folder / f"{orientation}.{suffix}", exif=exif, lossless=True)
    upright.save(folder / "plain.BMP")
    tiny.scan(folder, db)
    values = column(db, VALUES)
    assert len(values) == 25 and all(value == values[0] for value in values)
    assert rows(db, "SELECT DISTINCT width, height FROM images") == [{"width": 61, "height": 44}]
    turned = (
        "SELECT bool_and(orientation = file_name[1]::INTEGER) FROM _actdb_store.image_details WHERE file_name[1] <> 'p'"
    )
    assert column(db, turned) == [True]


def test_every_shared_picture_loads_as_it_looks(shared, tmp_path):
    db, folder = tmp_path / "index.duckdb", shared / "files" / "images"
    summary = tiny.scan(folder, db, white=65535)
    assert (summary.images, summary.skipped) == (len(list(folder.iterdir())) - 1, 0)
    previews = "SELECT file_name, jpeg FROM images JOIN _actdb_store.previews ON input_key = image_key"
    for row in rows(db, previews):
        original = ImageOps.exif_transpose(Image.open(folder / row["file_name"]))
        if original.mode.startswith("I"):
            deep = np.asarray(original)
            original = Image.fromarray(
                np.where(deep == original.info.get("transparency"), 255, deep // 257).astype(np.uint8)
            )
        seen = Image.new("RGB", original.size, "white")
        seen.paste(original.convert("RGBA"), mask=original.convert("RGBA"))
        small = [np.asarray(picture.resize((8, 8)), float) for picture in (seen, Image.open(io.BytesIO(row["jpeg"])))]
        assert np.abs(small[0] - small[1]).mean() < 8, row["file_name"]


def test_sixteen_bits_are_scaled_and_what_is_hidden_behind_alpha_stays_hidden():
    deep = Image.fromarray(np.array([[0, 257 * 100, 65535]], np.uint16))
    assert (
        decoded(encoded(deep, "PNG"))[0, :, 0].tolist()
        == decoded(encoded(deep, "TIFF"))[0, :, 0].tolist()
        == [0, 100, 255]
    )
    assert decoded(encoded(Image.new("RGBA", (2, 2), (255, 0, 0, 0)), "PNG")).min() == 255


def test_avif_and_the_first_frame_of_an_animation():
    red, blue = Image.new("RGB", (16, 16), "red"), Image.new("RGB", (16, 16), "blue")
    for contents in (encoded(red, "AVIF"), encoded(red, "GIF", save_all=True, append_images=[blue])):
        assert decoded(contents)[8, 8].tolist() == pytest.approx([255, 0, 0], abs=4)


def png_header(width, height):
    def chunk(kind, body):
        return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))

    return (
        b"\x89PNG\r\n\x1a\n"
        + chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0))
        + chunk(b"IDAT", b"")
    )


def test_a_folder_a_zip_and_a_list_give_the_same_rows_and_bad_files_are_listed(tmp_path, capsys):
    folder = tmp_path / "set"
    names = ["a/same.png", "b/same.png", 'it\'s "quoted" & spaced.PNG', "写真/ёж é.png", "=1+1.png"]
    for seed, name in enumerate([*names, ".hidden.png", ".git/x.png", "__MACOSX/a/same.png"]):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        tiny.noise_picture(seed).save(folder / name, "PNG")
    tiny.noise_picture(9, (9000, 60)).save(folder / "panorama.jpg")
    bad = {
        "cut.jpg": (encoded(tiny.noise_picture(0, (300, 300)), "JPEG")[:2000], "damaged"),
        "empty.png": (b"", "empty"),
        "huge.png": (png_header(30_000, 30_000), "limit of 300 megapixels"),
        "page.jpg": (b"<html>404</html>", "none of JPEG"),
        "thread.png": (png_header(60_000, 2), "limit of 200 to 1"),
    }
    for name, (contents, _) in bad.items():
        (folder / name).write_bytes(contents)
    (folder / "layers.PSD").write_bytes(b"8BPS")
    archive = shutil.make_archive(tmp_path / "zipped", "zip", folder)
    (folder / "list.txt").write_text("\ufeff# the good ones\r\n\r\n" + "\r\n".join([*names, "panorama.jpg"]))

    db = tmp_path / "index.duckdb"
    summaries = [tiny.scan(source, db) for source in (folder, archive, folder / "list.txt")]
    assert [(s.dataset, s.images, s.skipped) for s in summaries] == [("set", 6, 5), ("zipped", 6, 5), ("list", 6, 0)]
    assert "Passed over 2 other files (" in (said := capsys.readouterr().err) and "1 .psd" in said
    by_scan = "SELECT * EXCLUDE (scan, image_key) FROM activations WHERE scan = $scan ORDER BY ALL"
    first, second, third = (rows(db, by_scan, scan=summary.scan) for summary in summaries)
    assert first == second == third and {row["file_name"] for row in first} == {*names, "panorama.jpg"}
    for row in rows(db, "FROM skipped_images"):
        assert bad[row["file_name"]][1] in row["reason"]
    assert tiny.scan(folder, db).scanned == tiny.scan(archive, db).scanned == 0
    for summary in summaries:  # Large tiles read the originals back.
        actdb.open(db).sheet("top_images", {"unit": "second:0", "scan": summary.scan}, tile=400)
    assert "gone or changed" not in capsys.readouterr().err


def test_what_is_no_set_of_pictures_is_named(tmp_path):
    (tmp_path / "empty").mkdir()
    (tmp_path / "cut.zip").write_bytes(b"PK\x03\x04")
    (tmp_path / "list.txt").write_text("nowhere.jpg")
    (tmp_path / "wide.txt").write_text("a.jpg", encoding="utf-16")
    with zipfile.ZipFile(tmp_path / "notes.zip", "w") as archive:
        archive.writestr("notes.txt", "")
    expected = {"empty": "has no JPEG", "cut.zip": "not a whole zip", "list.txt": "Line 1", "wide.txt": "UTF-8"}
    for name, message in (expected | {"notes.zip": r"1 \.txt", "absent": "There is no folder"}).items():
        with pytest.raises(actdb.UserError, match=message):
            list_pictures(tmp_path / name)


def test_links_pipes_and_names_that_are_not_text_do_not_stop_a_scan(tmp_path):
    folder = tiny.noise_folder(tmp_path / "set", [0])
    (folder / "loop").symlink_to(folder)
    (folder / "dangling.png").symlink_to(tmp_path / "nowhere")
    os.mkfifo(folder / "pipe.png")
    (folder / os.fsdecode(b"latin-\xe9.png")).write_bytes(b"")
    summary = tiny.scan(folder, tmp_path / "index.duckdb")
    assert (summary.images, summary.skipped) == (1, 2)


@given(st.sampled_from(["JPEG", "PNG", "GIF", "BMP", "WEBP"]), st.integers(0, 400), st.binary(max_size=4))
def test_a_damaged_file_is_a_picture_or_is_unreadable(kind, place, damage):
    contents = encoded(tiny.noise_picture(0, (16, 12)), kind)
    try:
        picture = open_picture(contents[:place] + damage + contents[place + len(damage) if damage else len(contents) :])
        if picture.width * picture.height < 10**6:
            assert upright_rgb(picture)[0].mode == "RGB"
    except Unreadable as problem:
        assert str(problem)
