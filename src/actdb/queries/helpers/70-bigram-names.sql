-- Users' names for runs, phrase lists, models, neurons and tokens. See 10-names.sql for how the check_ macros are used.

CREATE OR REPLACE MACRO _actdb_store.confirming_logprob() AS -6.5;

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

-- One row. The token may be written as in the tokens view, or as it is. There are too many tokens for a constant, so
-- the error is raised here, in a value that the caller must join on and the optimiser therefore cannot drop.
CREATE OR REPLACE MACRO _actdb_store.token_named(given, run) AS TABLE
SELECT CASE WHEN found.token_id IS NULL AND _actdb_store.check_run(run) = 1 THEN error(concat(
    '''', given, ''' is not one token of this model. ',
    coalesce('Did you mean ''' || found.near || '''?', 'Spaces and letter case count; the tokens view lists every token.')
)) ELSE found.token_id END AS token_id
FROM (
    SELECT
        coalesce(min(t.token_id) FILTER (t.text = replace(given, '␣', ' ')), min(t.token_id) FILTER (t.bytes = encode(given))) AS token_id,
        arg_min(t.text, t.token_id) FILTER (lower(trim(t.text)) = lower(trim(given))) AS near
    FROM _actdb_store.tokens t
    WHERE t.model_id = _actdb_store.find_run(run).model_id
) found;
