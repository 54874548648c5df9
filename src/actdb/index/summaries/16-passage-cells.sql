-- A token lies on a span if the two share a character. As for images, only what is missing is made.
INSERT INTO _actdb_store.region_cells
WITH lacking AS (
    SELECT l.layer_id, v.input_key, v.token_starts, v.token_ends
    FROM _actdb_store.layer_details l JOIN _actdb_store.scan_passages v USING (scan_id)
    ANTI JOIN _actdb_store.region_cells done USING (layer_id, input_key)
    WHERE l.dataset_id = getvariable('dataset_id')
), stretches AS (
    SELECT
        g.layer_id, input_key, s.span_key, s.category, len(g.token_ends) AS tokens,
        len([e FOR e IN g.token_ends IF e <= s.first_char]) AS before, len([b FOR b IN g.token_starts IF b < s.stop_char]) AS stop
    FROM lacking g JOIN _actdb_store.passage_spans s USING (input_key)
)
SELECT layer_id, input_key, span_key, category, rpad(repeat('0', before) || repeat('1', stop - before), tokens::INTEGER, '0')::BIT
FROM stretches;
