"""A small index with a little of everything, the real `actdb serve` over it, and ways to visit that."""

import csv
import html
import http.client
import re
import shutil
import subprocess
import time
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from urllib.parse import urlencode

import bigram_support
import psutil
import pytest
from support import BIN

import actdb

MARKUP = "<img src=x onerror=alert(1)>'\"{{7*7}}"
ODD_FILE = f"{MARKUP}.jpg"
ODD_LABEL = f"{MARKUP}, odd"
ODD_NOTE = f"</p><script>alert(2)</script>{MARKUP}\u202e"


@cache
def build_index(folder, shared, weights):
    """mixed4d and mixed4e on 70 photographs, with boxes, weights, a note and a tiny language model."""
    photos, db = folder / "photos", folder / "actdb.duckdb"
    photos.mkdir(parents=True)
    for photo in sorted((shared / "coco" / "photos").iterdir())[:70]:
        shutil.copyfile(photo, photos / photo.name)
    shutil.copyfile(sorted((shared / "coco" / "photos").iterdir())[70], photos / ODD_FILE)
    boxes = shared / "coco" / "instances_boxes.json"
    actdb.ingest_images(photos, labels=boxes, weights=weights, layers=["mixed4e", "mixed4d"], db=db)
    actdb.ingest_labels(write_labels(folder / "odd.csv", [(ODD_FILE, ODD_LABEL)]), db=db)
    actdb.ingest_weights(db=db)
    actdb.set_note("4e:7", ODD_NOTE, db=db)
    bigram_support.ingest(bigram_support.save_model(folder / "tiny"), db)
    return db


def write_labels(path, rows):
    with path.open("w", newline="") as file:
        csv.writer(file, quoting=csv.QUOTE_ALL).writerows([("file_name", "category"), *rows])
    return path


@pytest.fixture(scope="module")
def explored(shared, weights, tmp_path_factory):
    return build_index(tmp_path_factory.getbasetemp() / "explorer", shared, weights)


@pytest.fixture(scope="module")
def site(explored):
    with serving(explored) as running:
        yield running


@dataclass
class Reply:
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    @property
    def text(self):
        return html.unescape(self.body.decode())

    @property
    def problem(self):
        """What the SQL page says went wrong."""
        found = re.search(r'<pre id="problem"[^>]*>(.*?)</pre>', self.body.decode(), re.DOTALL)
        return html.unescape(found[1]) if found else ""

    @property
    def cells(self):
        return [html.unescape(cell) for cell in re.findall(r"<td[^>]*>(?:<a[^>]*>)?([^<]*)", self.body.decode())]


@dataclass
class Site:
    link: str
    port: int
    token: str
    process: psutil.Process

    def url(self, path, **arguments):
        return f"http://127.0.0.1:{self.port}{path}?{urlencode(arguments)}"

    def send(self, path, headers, method="GET"):
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)
        connection.request(method, path, headers=headers)
        return connection

    def request(self, path, headers, method="GET"):
        connection = self.send(path, headers, method)
        response = connection.getresponse()
        reply = Reply(response.status, response.headers, response.read())
        connection.close()
        return reply

    @property
    def key(self):
        return {"Authorization": f"Bearer {self.token}"}

    def get(self, path, **arguments):
        return self.request(f"{path}?{urlencode(arguments)}", self.key)


@contextmanager
def serving(db, *options):
    arguments = [BIN / "actdb", "serve", "--port", "0", "--db", db, *options]
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, text=True) as server:
        try:
            link = server.stdout.readline().strip()
            port, token = re.fullmatch(r"http://127\.0\.0\.1:(\d+)/#token=(.+)", link).groups()
            yield Site(link, int(port), token, psutil.Process(server.pid))
        finally:
            server.terminate()


def wait_until(is_so, seconds=20):
    deadline = time.monotonic() + seconds
    while not is_so():
        assert time.monotonic() < deadline
        time.sleep(0.02)
