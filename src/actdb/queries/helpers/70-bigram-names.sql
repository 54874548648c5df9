-- Users' names for runs, phrase lists, models, neurons and tokens. See 10-names.sql for how the check_ macros are used.

CREATE OR REPLACE MACRO _actdb_store.confirming_logprob() AS -6.5;

CREATE OR REPLACE MACRO _actdb_store.listing_contribution() AS 4;

-- `a` and `b` are the rows of token_priors for the first token and the second.
CREATE OR REPLACE MACRO _actdb_store.lift(logprob, a, b) AS logprob - if(a.is_capitalised, b.usual_after_capital, b.usual_after_other);

CREATE OR REPLACE MACRO _actdb_store.shown_pair(first_text, second_text) AS
    replace(first_text, ' ', '␣') || ' ' || replace(second_text, ' ', '␣');

CREATE OR REPLACE MACRO _actdb_store.find_run(run) AS _actdb_store.runs_by_name()[concat(run)];

CREATE OR REPLACE MACRO _actdb_store.find_phrase_list(phrase_list) AS _actdb_store.phrase_lists_by_name()[concat(phrase_list)];

-- `names` holds '' if one of them is meant when none is given.
CREATE OR REPLACE MACRO _actdb_store.check_choice(kind, given, names, ingest) AS CASE
    WHEN list_contains(names, concat(given)) THEN 1
    WHEN names IS NULL THEN error(concat('This index has no ', kind, '. Make one with `actdb ingest ', ingest, '`.'))
    WHEN given IS NULL THEN error(concat(
        'Say which ', kind, ': ', list_aggregate(names, 'string_agg', ', '), '. Pass ', kind,
        CASE kind WHEN 'run' THEN ', or choose one with `actdb default NAME`' END, '.'
    ))
    ELSE error(concat('Unknown ', kind, ' ''', given, '''. Nearest: ', _actdb_store.nearest(given, [n FOR n IN names IF n <> '']), '.'))
END;

CREATE OR REPLACE MACRO _actdb_store.check_run(run) AS
    _actdb_store.check_choice('run', run, map_keys(_actdb_store.runs_by_name()), 'bigrams');

CREATE OR REPLACE MACRO _actdb_store.check_phrase_list(phrase_list) AS
    _actdb_store.check_choice('phrase_list', phrase_list, map_keys(_actdb_store.phrase_lists_by_name()), 'phrases');

CREATE OR REPLACE MACRO _actdb_store.check_neuron(neuron, model_neurons) AS CASE WHEN neuron < 0 OR neuron >= model_neurons
    THEN error(concat('Unknown neuron ', neuron, '. Layer 0 has neurons 0 to ', model_neurons - 1, '.')) ELSE 1 END;
