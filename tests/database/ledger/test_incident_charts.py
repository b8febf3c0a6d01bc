from pawl.ledger.charts import MAX_SAMPLES


def test_a_severity_that_stays_the_same_is_not_stored_again_and_a_gap_is_kept(ledger, incident, monkeypatch):
    monkeypatch.setattr("pawl.ledger.charts.REPEAT_AFTER", 3_600)
    for severity in (2, 2, None, None, 0):
        ledger.charts.sample(incident, severity)

    assert [sample.severity for sample in ledger.charts.severities(incident)] == [2, None, 0]


def test_a_long_series_is_thinned_and_keeps_its_peak_and_its_end(ledger, incident):
    ledger.database.rows(
        """INSERT INTO severities
           SELECT %s, now() - n * interval '1 second', CASE n WHEN 777 THEN 9 WHEN 0 THEN 0 ELSE 1 END
           FROM generate_series(0, 5000) n""",
        incident,
    )

    series = [sample.severity for sample in ledger.charts.severities(incident)]

    assert len(series) <= MAX_SAMPLES + 1
    assert (max(series), series[-1]) == (9, 0)
