-- The ways to spell a phrase with one token or two, likeliest first.
--
-- Letter case, accents and spaces may differ; is_exact says that the case and accents are as typed. second is NULL where
-- one token is enough. name is given where the pair is only the start of the phrase. is_expected says that the whole model
-- expects the pair inside a sentence. These are spellings in the vocabulary: the tokenizer itself picks only one of them.
-- @param phrase VARCHAR: such as 'Harry Potter'; ␣ stands for a space
-- @param run VARCHAR = NULL: the run; the default or only one if NULL
SELECT
    _actdb_store.find_run(run).name AS run, s.first_id, s.second_id, s."first", s."second", s.is_as_typed AS is_exact, s.name,
    s.second_id IS NOT NULL AND s.likelihood IS NOT NULL AS is_expected
FROM range(_actdb_store.check_run(run)) checked, _actdb_store.spellings(phrase, NULL, 2, false, _actdb_store.find_run(run)) s
ORDER BY s.second_id IS NULL DESC, s.is_spaced DESC, s.rank
