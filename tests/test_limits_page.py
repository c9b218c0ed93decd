"""Each line of docs/limits.md has the code's figure, and a test of its own."""

import re

from corpusmill.schemas import limits
from tests.conftest import ROOT

# The start of a line: its constant, and its test.
LIMITS = {
    "A row": ("ROW_BYTES", "a_row_past_the_limit_is_bad_and_the_rest_is_read"),
    "A page": ("PAGE_BYTES", "a_large_page_is_a_bad_row_and_a_large_video_is_not_a_page"),
    "A record": ("RECORD_BYTES", "the_limit_on_a_record"),
    "JSON nesting": ("JSON_DEPTH", "a_bad_line_gets_its_number_and_reason"),
    "Nesting in": ("TABLE_DEPTH", "the_limit_on_depth"),
    "Columns": ("COLUMNS", "the_limit_on_columns"),
    "Cells in `table`": ("TABLE_CELLS", "the_limit_on_keys_that_few_rows_have"),
    "The same, where": ("SPARSE_CELLS", "rows_with_a_key_each_are_refused_at_once"),
    "Labels": ("LABELS", "too_many_labels_are_refused"),
    "Labels, where": ("LISTED_LABELS", "lists_that_name_no_class_or_too_many_are_refused"),
    "A label's": ("LABEL_BYTES", "a_bad_label_names_its_line_or_is_set_aside"),
    "Classes": ("BALANCED_LABELS", "too_many_labels_get_a_notice_and_no_balance"),
    "Values of": ("SHOWN_VALUES", "a_very_long_list_is_not_read_to_its_end"),
    "Distinct words": ("DISTINCT_WORDS", "too_many_distinct_words_are_refused"),
    "Distinct words of": (
        "TRAINING_WORDS",
        "past_the_limit_the_rarest_words_are_pruned_and_counted",
    ),
    "Characters with": ("UNCUT_CHARACTERS", "a_giant_word_is_refused_before_it_is_tokenized"),
    "Tokens in": ("PAIR_TOKENS", "a_row_with_too_many_pairs_is_refused"),
    "N-grams": ("EVALUATION_NGRAMS", "an_evaluation_set_past_the_limit_is_refused"),
    "Epochs": ("EPOCHS", "a_mixture_that_cannot_be_made_publishes_nothing"),
    "`--shards`": ("SHARDS", "an_empty_step_and_too_many_shards_are_refused_and_no_shard_is_empty"),
    "Archives": ("ARCHIVE_DEPTH", "archives_nested_past_the_limit_are_refused"),
    "An Avro": ("AVRO_BLOCK_BYTES", "a_block_past_the_limit_is_refused"),
    "Cells in a sheet": ("SHEET_CELLS", "a_workbook_past_the_limits_or_cut_is_refused"),
    "A workbook": ("WORKBOOK_BYTES", "a_workbook_past_the_limits_or_cut_is_refused"),
}
ERRORS = {
    "A glob": "a_glob_that_matches_nothing_is_named",
    "A missing column": "a_missing_column_names_those_that_exist",
    "Broken JSON": "a_bad_line_gets_its_number_and_reason",
    "Bytes that": "another_encoding_is_suggested_and_never_guessed",
    "A cut or": "a_compressed_file_cut_anywhere_is_refused a_cut_or_damaged_archive_is_refused",
    "An input too short": "bad_input_gets_the_place_and_the_fix",
    "An input that changes": "an_input_that_changes_during_the_run_fails_it",
    "More bad rows": "max_rejects",
    "An empty label": "a_bad_label_names_its_line_or_is_set_aside "
    "a_bad_row_names_its_line_or_is_set_aside",
    "A value of": "a_value_that_does_not_fit_is_named_or_set_aside "
    "a_bad_line_is_named_or_set_aside",
    "Aligned files": "aligned_files_of_unequal_length_are_refused",
    "For `bert`": "a_tokenizer_with_no_mask_token_is_refused a_corpus_of_one_document_is_refused",
    "A misspelt": "a_wrong_call_exits_2_with_the_fix a_wrong_job_file_is_named_with_the_fix",
    "A dataset that": "other_options_are_named_and_need_overwrite",
    "Another file": "someone_elses_file_is_never_replaced a_second_job_on_the_folder_is_refused",
    "A full disk": "a_full_disk",
    "A read-only": "a_read_only_folder an_unreadable_file",
    "Ctrl-C": "a_signal_stops_it_with_a_short_message",
    "A worker": "it_listens_on_loopback_alone_and_fails_when_a_worker_is_killed",
    "An unreachable": "an_unreachable_hub_is_a_clear_error",
    "A damaged or newer": "a_damaged_or_newer_manifest",
    "A flipped bit": "the_error_names_the_file_the_record_and_the_offset salvage_says_what_it_lost",
    "Ids beyond": "the_wrong_tokenizer_is_named_as_the_cause",
    "A local path": "a_local_path_is_refused_where_the_workers_are_elsewhere",
}


def table(heading):
    section = (ROOT / "docs" / "limits.md").read_text().split(f"## {heading}\n")[1].split("##")[0]
    return [line[2:].split(" | ") for line in section.strip().splitlines()[2:]]


def test_every_limit_is_listed_with_its_figure():
    assert {name for name, _ in LIMITS.values()} == set(filter(str.isupper, vars(limits)))
    for (start, (name, _)), (subject, figure, _) in zip(
        LIMITS.items(), table("Limits"), strict=True
    ):
        number, _, unit = figure.replace(",", "").partition(" ")
        assert subject.startswith(start)
        assert int(number) << {"": 0, "MiB": 20, "GiB": 30}[unit] == getattr(limits, name)


def test_every_line_has_a_test():
    assert all(row[0].startswith(start) for start, row in zip(ERRORS, table("Errors"), strict=True))
    source = "".join(path.read_text() for path in ROOT.glob("tests/**/test_*.py"))
    named = " ".join([*ERRORS.values(), *(test for _, test in LIMITS.values())]).split()
    assert set(named) <= set(re.findall(r"^def test_(\w+)", source, re.M))
