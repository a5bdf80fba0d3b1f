from ntkvar.cli.main import main
from ntkvar.results.provenance import Origin, Provenance


def test_it_never_describes_a_table_that_was_written_after_it(run_folder):
    folder = run_folder()
    Provenance(runs=[Origin(seed=3)]).save(folder, "table6")
    table = folder / "table6.csv"
    table.write_bytes(table.read_bytes().replace(b"\n", b"\r\n"))
    assert Provenance.load(folder, "table6").of("lin").seed == 3
    run_folder({("lin", "kmnist"): 0.001})
    assert Provenance.load(folder, "table6").of("lin").seed is None


def test_a_gathered_folder_shows_each_targets_commit(run_folder, capsys):
    gathered, fresh = run_folder(), run_folder(name="fresh")
    kept = gathered / "table6.provenance.json"
    kept.write_text('{"commit": "abc123"}')
    assert main(["diff", "--exact", str(gathered), str(fresh)]) == 0
    assert main(["page", str(gathered)]) == 0
    assert "<code>abc123</code>: Table 6." in (gathered / "appendix.html").read_text()
    assert "abc123: Table 6." in (gathered / "appendix.tex").read_text()
    kept.write_text('{"comm')
    assert main(["page", str(gathered)]) == 2
    assert kept.name in capsys.readouterr().err


def test_nothing_is_known_of_an_output_that_is_not_there(tmp_path):
    (tmp_path / "provenance.json").write_text('{"commit": "abc123"}')
    assert Provenance.load(tmp_path, "absent") == Provenance()
