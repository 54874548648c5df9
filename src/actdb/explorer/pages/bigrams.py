"""A run's pairs, confirmed beside false, or the breakdown of one pair."""

from actdb.errors import UserError, nearest
from actdb.explorer.panels import Args, Context, Panel, argument, choice, count, fetch, fetch_all
from actdb.index.connection import Connection
from actdb.index.shown_sql import as_sql, call
from actdb.render.tiles import Row

PAIRS_ON_PAGE = 40
NEIGHBOURS = 10
MIN_CONTRIBUTION, MIN_LOGPROB = 4.0, -6.5


def page(connection: Connection, args: Args) -> Context:
    runs = fetch(connection, "FROM runs ORDER BY is_default DESC, created_at").required()
    if not runs:
        return {"template": "no_runs.html"}
    named = {run["run"]: run for run in runs}
    name = args.get("run") or runs[0]["run"]
    if name not in named:
        raise UserError(f"Unknown run {name!r}. Nearest: {nearest(name, named)}.")
    run = named[name]
    neuron = argument(args, "neuron", "BIGINT", run["neurons"][0])
    shared = {"runs": runs, "run": run, "neuron": neuron, "min_logprob": MIN_LOGPROB}
    if args.get("phrase", "").strip() or args.get("first") or args.get("second"):
        return shared | {"template": "pair.html"} | breakdown(connection, args, name, neuron)
    return shared | lists(connection, args, run, neuron)


def lists(connection: Connection, args: Args, run: Row, neuron: int) -> Context:
    number = count(args, "page", 1, 10**6)
    search = args.get("search", "").replace("␣", " ").strip()
    cut = argument(args, "min_logprob", "DOUBLE", MIN_LOGPROB)
    limits = {
        "min_contribution": argument(args, "min_contribution", "DOUBLE", MIN_CONTRIBUTION),
        "shape": choice(args, "shape", "spaced", "capitalised", "any"),
        "neuron": neuron,
        "run": run["run"],
    }
    least_margin = argument(args, "min_margin", "DOUBLE", run["margin"])
    tests = [f"contains(lower(text), lower({as_sql(search)}))"] if search else []
    tests += [f"margin > {as_sql(least_margin)}"] if least_margin > run["margin"] else []

    def listing(query: str, **more: object) -> str:
        where = f"\nWHERE {' AND '.join(tests)}" if tests else ""
        offset = f" OFFSET {(number - 1) * PAIRS_ON_PAGE}" if number > 1 else ""
        return (
            f"SELECT *, count(*) OVER () AS total\n{call(query, **limits, **more)}{where}\n"
            f"ORDER BY contribution DESC, first_id, second_id LIMIT {PAIRS_ON_PAGE}{offset}"
        )

    if run["is_confirmed"]:
        statements = {
            "known": listing("known_bigrams", min_logprob=cut),
            "fooled": listing("false_bigrams", max_logprob=cut),
        }
    else:
        statements = {"known": listing("known_bigrams", confirmed_only=False)}
    panels = fetch_all(connection, **statements)
    most = max((panel.rows[0]["total"] for panel in panels.values() if panel.rows), default=0)
    settings = limits | {"min_logprob": cut, "min_margin": least_margin}
    return panels | {
        "settings": settings,
        "page": number,
        "pages": -(-most // PAIRS_ON_PAGE),
        "scale": scale(*panels.values()),
    }


def breakdown(connection: Connection, args: Args, run: str, neuron: int) -> Context:
    first, second, readings = args.get("first"), args.get("second"), Panel("")
    if not (first or second):
        readings = fetch(connection, call("phrase_tokens", args["phrase"].rstrip(), run=run))
        if not readings.required():
            return {"readings": readings}
        first, second = readings.rows[0]["first"], readings.rows[0]["second"]
    is_pair = bool(first and second)
    common = {"k": NEIGHBOURS, "neuron": neuron, "run": run}
    panels = fetch_all(
        connection,
        pair=call("explain_bigram", first, second, neuron=neuron, run=run) if is_pair else None,
        neurons=call("bigram_neurons", first, second, k=NEIGHBOURS, run=run) if is_pair else None,
        completions=call("bigram_completions", first or second, **common),
        predecessors=call("bigram_predecessors", second or first, **common),
    )
    tokens = {"first": (first or second or "").replace("␣", " "), "second": (second or first or "").replace("␣", " ")}
    return panels | tokens | {"readings": readings, "is_pair": is_pair, "scale": scale(*panels.values())}


def scale(*panels: Panel) -> tuple[float, float]:
    """The span that holds every bar on the page, so that they can be compared."""
    terms = [(row["head_term"], row["direct_term"]) for panel in panels for row in panel.rows]
    low = min((min(head, 0) + min(direct, 0) for head, direct in terms), default=0)
    high = max((max(head, 0) + max(direct, 0) for head, direct in terms), default=0)
    return low, max(high, low + 0.01)
