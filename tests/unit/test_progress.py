from reelseek.components.runtime.progress import progress


def test_a_log_gets_the_last_line_of_a_bar_once(capsys, monkeypatch):
    now = [0.0]
    monkeypatch.setattr("tqdm.std.time", lambda: now[0])
    with progress("Indexing", 2, "videos") as bar:
        for _ in range(2):
            now[0] += 20
            bar.update()
    assert capsys.readouterr().err.splitlines() == [
        "Indexing: 1/2 videos [00:20 gone, 00:20 left]",
        "Indexing: 2/2 videos [00:40 gone, 00:00 left]",
    ]
