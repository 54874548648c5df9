-- Only this file knows what a position means in each kind of input.

-- The pixel of the upright original at a cell's centre, along one axis. `l` is a row of layer_details, and `v` a row
-- of scan_images.
CREATE OR REPLACE MACRO _actdb_store.pixel_x(l, v, cell_col) AS CASE WHEN l.centres <> 'none' AND cell_col IS NOT NULL THEN
    floor(v.view_x + least(greatest(l.origin_x + cell_col * l.stride_x, 0.5), l.input_width - 0.5) * v.view_width / l.input_width)::INTEGER END;

CREATE OR REPLACE MACRO _actdb_store.pixel_y(l, v, cell_row) AS CASE WHEN l.centres <> 'none' AND cell_row IS NOT NULL THEN
    floor(v.view_y + least(greatest(l.origin_y + cell_row * l.stride_y, 0.5), l.input_height - 0.5) * v.view_height / l.input_height)::INTEGER END;

-- The named table of peaks, each with its input's name, and with the columns that users see. Only images' rows are kept.
-- The labels are cut down before they are joined, or DuckDB would hash every one.
CREATE OR REPLACE MACRO _actdb_store.image_peaks(named) AS TABLE
SELECT
    p.*, l.scan, l.layer, p.input_key AS image_key, p.name AS file_name,
    if(p.has_peak, p.position // l.grid_cols, NULL)::SMALLINT AS peak_row, if(p.has_peak, p.position % l.grid_cols, NULL)::SMALLINT AS peak_col,
    _actdb_store.pixel_x(l, v, peak_col) AS peak_x, _actdb_store.pixel_y(l, v, peak_row) AS peak_y, t.categories, n.note
FROM query_table(named) p
JOIN _actdb_store.layer_details l ON l.layer_id = p.layer_id
JOIN _actdb_store.scan_images v ON v.scan_id = l.scan_id AND v.input_key = p.input_key
LEFT JOIN (FROM _actdb_store.input_labels SEMI JOIN query_table(named) USING (input_key)) t ON t.input_key = p.input_key
LEFT JOIN _actdb_store.notes n ON n.model_fingerprint = l.model_fingerprint AND n.layer = l.layer AND n.channel = p.channel;

-- The same for passages.
CREATE OR REPLACE MACRO _actdb_store.passage_peaks(named) AS TABLE
SELECT
    p.* REPLACE (if(p.has_peak, p.position, NULL) AS position), l.scan, l.layer, p.input_key AS passage_key, p.name AS document,
    if(p.has_peak, g.text[v.token_starts[p.position + 1] + 1 : v.token_ends[p.position + 1]], NULL) AS token,
    if(p.has_peak, g.char_start + v.token_starts[p.position + 1], NULL) AS peak_start,
    if(p.has_peak, g.char_start + v.token_ends[p.position + 1], NULL) AS peak_end,
    g.text, g.char_start, t.categories, n.note
FROM query_table(named) p
JOIN _actdb_store.layer_details l ON l.layer_id = p.layer_id
JOIN _actdb_store.scan_passages v ON v.scan_id = l.scan_id AND v.input_key = p.input_key
JOIN _actdb_store.passages g ON g.input_key = p.input_key
LEFT JOIN (FROM _actdb_store.input_labels SEMI JOIN query_table(named) USING (input_key)) t ON t.input_key = p.input_key
LEFT JOIN _actdb_store.notes n ON n.model_fingerprint = l.model_fingerprint AND n.layer = l.layer AND n.channel = p.channel;

-- The same for inputs of any kind. The constants input_columns and place_columns say which of its columns to show.
CREATE OR REPLACE MACRO _actdb_store.input_peaks(named) AS TABLE
SELECT * EXCLUDE (position) FROM _actdb_store.image_peaks(named) UNION ALL BY NAME FROM _actdb_store.passage_peaks(named);

-- The columns of top_images or top_passages, for the named table of ranked peaks.
CREATE OR REPLACE MACRO _actdb_store.described_peaks(ranked, pole) AS TABLE
SELECT
    p.rank, p.scan, p.layer, p.channel, COLUMNS(_actdb_store.input_columns()), lower(pole) AS pole, p.value,
    COLUMNS(_actdb_store.place_columns()), p.categories, p.note
FROM _actdb_store.input_peaks(ranked) p;

CREATE OR REPLACE MACRO _actdb_store.image_ranking(unit, k, pole, containing, excluding, scan) AS TABLE
WITH _actdb_top AS (FROM _actdb_store.ranking(
    unit, k, CASE _actdb_store.check_kind(_actdb_store.find_unit(unit, scan), 'images') WHEN 1 THEN pole END, containing, excluding, scan
))
SELECT
    p.rank, p.scan, p.layer, p.channel, p.image_key, p.file_name, lower(pole) AS pole, p.value,
    p.peak_row, p.peak_col, p.peak_x, p.peak_y, p.categories, p.note
FROM _actdb_store.image_peaks('_actdb_top') p
ORDER BY p.rank;

-- Each token of each passage that the named table has an input_key of, as the scan of a layer cut it.
CREATE OR REPLACE MACRO _actdb_store.tokens_of(wanted, wanted_layer) AS TABLE
SELECT
    t.input_key, t.position::INTEGER AS position, t.text[t.first + 1 : t.stop] AS token,
    t.char_start + t.first AS token_start, t.char_start + t.stop AS token_end
FROM (
    SELECT input_key, g.text, g.char_start, unnest(range(len(v.token_ends))) AS position, unnest(v.token_starts) AS first, unnest(v.token_ends) AS stop
    FROM (FROM _actdb_store.passages SEMI JOIN query_table(wanted) USING (input_key)) g
    JOIN _actdb_store.scan_passages v USING (input_key) JOIN _actdb_store.layers l USING (scan_id)
    WHERE l.layer_id = wanted_layer
) t;

-- Where each peak of the named table lies in its input, whatever the model: a pixel, or a character. Two peaks are in the same
-- place if they are no further apart, either way, than the larger of their reaches. A reach is a cell and a half, or half a token.
CREATE OR REPLACE MACRO _actdb_store.peak_spots(named) AS TABLE
SELECT
    p.*, _actdb_store.pixel_x(l, v, p.position % l.grid_cols)::DOUBLE AS x, _actdb_store.pixel_y(l, v, p.position // l.grid_cols)::DOUBLE AS y,
    1.5 * greatest(l.stride_x * v.view_width / l.input_width, l.stride_y * v.view_height / l.input_height) AS reach
FROM query_table(named) p JOIN _actdb_store.layer_details l ON l.layer_id = p.layer_id
JOIN _actdb_store.scan_images v ON v.scan_id = l.scan_id AND v.input_key = p.input_key
UNION ALL
SELECT
    p.*, (v.token_starts[p.position + 1] + v.token_ends[p.position + 1]) / 2, 0, (v.token_ends[p.position + 1] - v.token_starts[p.position + 1]) / 2
FROM query_table(named) p JOIN _actdb_store.layers l ON l.layer_id = p.layer_id
JOIN _actdb_store.scan_passages v ON v.scan_id = l.scan_id AND v.input_key = p.input_key;
