-- One row for each note of yours on a unit, in each scan of that unit's model. `actdb note` writes them.
SELECT
    s.name AS scan,  -- A scan made with the model. NULL if all were dropped; the note returns with the model.
    s.model,  -- The model's name.
    n.layer,  -- The layer, which need not have been scanned.
    n.channel,  -- The channel, from 0.
    n.note  -- The note.
FROM _actdb_store.notes n
LEFT JOIN _actdb_store.scans s USING (model_fingerprint)
