"""Time the explorer's pages in Chromium, from opening the address until every picture is decoded.

python benchmarks/pages.py INDEX.duckdb
"""

import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from urllib.parse import urlencode

from playwright.sync_api import sync_playwright

import actdb

Addresses = dict[str, Callable[[int], str]]

OFFLINE = "--disable-gpu --disable-quic --disable-background-networking --disable-component-update --disable-sync"
COMPLETE = """async () => {
    while (document.querySelector("main[data-frame]") || document.body.hasAttribute("aria-busy"))
        await new Promise(done => setTimeout(done, 4));
    await Promise.all([...document.images].map(picture => picture.decode()));
    await new Promise(requestAnimationFrame);
    return document.querySelector(".state, #problem, #highest .empty, #units .empty")?.textContent;
}"""


def address(page: str, /, **arguments: object) -> str:
    return f"/{page}?{urlencode(arguments)}"


def addresses(db: Path) -> Addresses:
    """Each page's address for the n-th visit. Visits differ, so that none profits from the one before."""
    index = actdb.open(db)
    pages: Addresses = {"home": lambda n: "/"}
    for layer in index.query("FROM layers JOIN scans USING (scan) WHERE NOT is_probe LIMIT 1").to_pylist():
        pages |= image_addresses(index, layer)
    if index.query("FROM runs").num_rows:
        pages["bigrams"] = lambda n: address("bigrams", min_contribution=4 - n / 10)
        pages["one bigram"] = lambda n: address("bigrams", phrase="Harry Potter", neuron=n)
    return pages


def image_addresses(index: actdb.Index, row: dict) -> Addresses:
    scan, layer, dataset = row["scan"], row["layer"], {"dataset": row["dataset"]}
    keys = index.query("FROM images WHERE dataset = $dataset LIMIT 100", dataset)["image_key"].to_pylist()
    judged = "FROM categories WHERE dataset = $dataset AND least(images, checked_images - images) >= 10"
    labels = index.query(f"{judged} ORDER BY images DESC", dataset)["category"].to_pylist()

    def unit(n: int) -> str:
        return f"{layer}:{(55 + 131 * n) % row['channels']}"

    pages: Addresses = {
        "layer": lambda n: address("layer", scan=scan, layer=layer, sort="selectivity", page=n + 1),
        "unit": lambda n: address("unit", scan=scan, unit=unit(n)),
        "image": lambda n: address("image", scan=scan, unit=unit(n), key=keys[n % len(keys)]),
        "SQL to a sheet": lambda n: address("sql", sql=f"FROM top_images('{unit(n)}', scan := '{scan}')"),
    }
    if labels:
        pages["unit, filtered"] = lambda n: address(
            "unit", scan=scan, unit=unit(n), excluding=labels[0], peak_off=labels[-1]
        )
        pages["layer, by a category"] = lambda n: address(
            "layer", scan=scan, layer=layer, prefers=labels[n % len(labels)]
        )
    return pages


def time_pages(db: Path, repeats: int = 5) -> dict[str, float]:
    """Median seconds for each page that the index has data for, after one visit to warm up."""
    command = [sys.executable, "-m", "actdb", "serve", "--port", "0", "--db", str(db)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server, sync_playwright() as playwright:
        try:
            link = server.stdout.readline().strip()
            browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=OFFLINE.split())
            tab = browser.new_page(viewport={"width": 1440, "height": 900})

            def seconds(url: str) -> float:
                started = time.perf_counter()
                tab.goto(url)
                if problem := tab.evaluate(COMPLETE):
                    raise RuntimeError(f"{url} shows: {problem.strip()}")
                return time.perf_counter() - started

            seconds(link)
            site = link.partition("/#")[0]
            return {
                name: statistics.median([seconds(site + address(n)) for n in range(repeats + 1)][1:])
                for name, address in addresses(db).items()
            }
        finally:
            server.terminate()


if __name__ == "__main__":
    for name, median in time_pages(Path(sys.argv[1])).items():
        print(f"{name:22}{median:6.2f} s")
