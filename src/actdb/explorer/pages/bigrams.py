"""A run's known names, the circuit's pairs with confirmed beside false, or the breakdown of one pair."""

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
    shared = {
        "runs": runs,
        "run": run,
        "neuron": neuron,
        "min_logprob": MIN_LOGPROB,
        "min_contribution": MIN_CONTRIBUTION,
    }
    if args.get("phrase", "").strip() or args.get("first") or args.get("second"):
        return shared | {"template": "pair.html"} | breakdown(connection, args, name, neuron)
    if choice(args, "list", "circuit", "names") == "names":
        return shared | {"template": "names.html"} | names(connection, args, name)
    return shared | lists(connection, args, run, neuron)


def searched(args: Args, column: str) -> list[str]:
    search = " ".join(args.get("search", "").replace("␣", " ").split())
    return [f"contains(lower(strip_accents({column})), lower(strip_accents({as_sql(search)})))"] if search else []


def one_page(rows: str, tests: list[str], order: str, args: Args) -> str:
    where = f"\nWHERE {' AND '.join(tests)}" if tests else ""
    skipped = (count(args, "page", 1, 10**6) - 1) * PAIRS_ON_PAGE
    offset = f" OFFSET {skipped}" if skipped else ""
    return (
        f"SELECT *, count(*) OVER () AS total\n{rows}{where}\n"
        f"ORDER BY {order} DESC, first_id, second_id LIMIT {PAIRS_ON_PAGE}{offset}"
    )


def paging(args: Args, *panels: Panel) -> Context:
    most = max((panel.rows[0]["total"] for panel in panels if panel.rows), default=0)
    return {"page": count(args, "page", 1, 10**6), "pages": -(-most // PAIRS_ON_PAGE)}


def names(connection: Connection, args: Args, run: str) -> Context:
    listed = one_page(call("known_names", run=run), searched(args, "name"), "familiarity", args)
    panels = fetch_all(connection, names=listed, coverage=call("circuit_coverage", run=run))
    return panels | paging(args, panels["names"])


def lists(connection: Connection, args: Args, run: Row, neuron: int) -> Context:
    cut = argument(args, "min_logprob", "DOUBLE", MIN_LOGPROB)
    limits = {
        "min_contribution": argument(args, "min_contribution", "DOUBLE", MIN_CONTRIBUTION),
        "shape": choice(args, "shape", "spaced", "capitalised", "any"),
        "neuron": neuron,
        "run": run["run"],
    }
    least_margin = argument(args, "min_margin", "DOUBLE", run["margin"])
    tests = searched(args, "text")
    tests += [f"margin > {as_sql(least_margin)}"] if least_margin > run["margin"] else []

    def listing(query: str, **more: object) -> str:
        return one_page(call(query, **limits, **more), tests, "contribution", args)

    if run["is_confirmed"]:
        statements = {
            "known": listing("known_bigrams", min_logprob=cut),
            "fooled": listing("false_bigrams", max_logprob=cut),
        }
    else:
        statements = {"known": listing("known_bigrams", confirmed_only=False)}
    panels = fetch_all(connection, **statements)
    settings = limits | {"min_logprob": cut, "min_margin": least_margin}
    return panels | paging(args, *panels.values()) | {"settings": settings, "scale": scale(*panels.values())}


def breakdown(connection: Connection, args: Args, run: str, neuron: int) -> Context:
    typed, readings = [args[side] for side in ("first", "second") if args.get(side)], Panel("")
    is_pair, exact = len(typed) == 2, bool(args.get("exact"))
    if not typed:
        typed = [args["phrase"].rstrip()]
        readings = fetch(connection, call("phrase_tokens", *typed, run=run))
        if not readings.required():
            return {"readings": readings}
        is_pair = readings.rows[0]["second"] is not None
        if not is_pair and readings.rows[0]["is_exact"]:  # A word typed here is a word, and so has a space before it.
            typed = [readings.rows[0]["first"]]
    common = {"neuron": neuron, "run": run}
    as_typed = common | ({"exact": True} if exact else {})
    if is_pair:
        lead = fetch(connection, call("explain_bigram", *typed, **as_typed))
    else:
        lead = fetch(connection, call("bigram_completions", *typed, k=NEIGHBOURS, **as_typed))
    shared = {"readings": readings, "is_pair": is_pair, "lead": lead, "first": typed[0], "second": typed[-1]}
    if not lead.rows:
        return shared
    # The other panels are about the tokens that the first one chose.
    first, second = (token.replace("␣", " ") for token in lead.rows[0]["tokens"].split(" "))
    second = second if is_pair else first
    chosen = {"k": NEIGHBOURS, "exact": True}
    panels = fetch_all(
        connection,
        neurons=call("bigram_neurons", first, second, **chosen, run=run) if is_pair else None,
        completions=call("bigram_completions", first, **chosen, **common) if is_pair else None,
        predecessors=call("bigram_predecessors", second, **chosen, **common),
        text_scans=f"SELECT s.scan FROM scans s JOIN runs r USING (weights_sha256) WHERE r.run = {as_sql(run)}\n"
        "AND list_contains(s.layers, 'mlp0') ORDER BY s.is_default DESC, s.images DESC, s.scan LIMIT 1",
    )
    shared["text_scan"] = next((row["scan"] for row in panels.pop("text_scans").rows), None)
    panels |= {"pair" if is_pair else "completions": lead}
    return shared | panels | {"first": first, "second": second, "scale": scale(*panels.values())}


def scale(*panels: Panel) -> tuple[float, float]:
    """The span that holds every bar on the page, so that they can be compared."""
    terms = [(row["head_term"], row["direct_term"]) for panel in panels for row in panel.rows]
    low = min((min(head, 0) + min(direct, 0) for head, direct in terms), default=0)
    high = max((max(head, 0) + max(direct, 0) for head, direct in terms), default=0)
    return low, max(high, low + 0.01)
